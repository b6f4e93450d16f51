add_executable(step_bench step_main.cc)
target_include_directories(step_bench PRIVATE ..)
target_link_libraries(step_bench PRIVATE trainer_components trainer_nn_cpu absl::strings)
set_target_properties(step_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
