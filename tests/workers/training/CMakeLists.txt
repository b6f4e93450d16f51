peertrain_test(training_test FOLDERS . LINK trainer_training)

# For tests/e2e/python/test_pretrained_transformers.py.
add_executable(transformer_probe probe/main.cc)
target_link_libraries(transformer_probe PRIVATE trainer_training trainer_nn_cpu)
target_compile_options(transformer_probe PRIVATE -O0)
set_target_properties(transformer_probe PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
