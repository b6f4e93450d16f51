peertrain_test(server_test FOLDERS .
  LINK peertrain_launch peertrain peertrain_transport peertrain_proto)

add_executable(scripted_worker programs/scripted_worker.cc)
target_link_libraries(scripted_worker PRIVATE peertrain peertrain_base)
set_target_properties(scripted_worker PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

set(example ${PROJECT_SOURCE_DIR}/examples/cuda)
peertrain_emulated_program(emulated_softmax_regression
  SOURCES ${example}/softmax_regression.cc ${example}/loss_kernel.cu LINK peertrain)
