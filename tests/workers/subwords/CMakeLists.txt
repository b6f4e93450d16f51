peertrain_test(subwords_test FOLDERS . LINK trainer_subwords)

# For tests/e2e/python/test_subwords.py.
add_executable(subword_probe probe/main.cc)
target_link_libraries(subword_probe PRIVATE trainer_subwords trainer_io)
set_target_properties(subword_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
