peertrain_test(server_test FOLDERS .
  LINK peertrain_launch peertrain peertrain_transport peertrain_proto)

foreach(program scripted_worker steady_worker)
  add_executable(${program} programs/${program}.cc)
  target_link_libraries(${program} PRIVATE peertrain peertrain_base)
  set_target_properties(${program} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endforeach()

set(example ${PROJECT_SOURCE_DIR}/examples/cuda)
peertrain_emulated_program(emulated_softmax_regression
  SOURCES ${example}/softmax_regression.cc ${example}/loss_kernel.cu LINK peertrain)
