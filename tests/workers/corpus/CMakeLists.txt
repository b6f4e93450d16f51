find_package(nlohmann_json CONFIG REQUIRED)

peertrain_test(corpus_test FOLDERS . LINK trainer_corpus)

# For tests/e2e/test_spacy_*.py.
add_executable(text_probe probe/main.cc)
target_compile_options(text_probe PRIVATE -O0)
target_link_libraries(text_probe PRIVATE trainer_corpus nlohmann_json::nlohmann_json)
set_target_properties(text_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
