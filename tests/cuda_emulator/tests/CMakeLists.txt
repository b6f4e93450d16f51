peertrain_emulated_program(emulated_twins
  SOURCES twins_main.cc kernel_twins.cu host_twins.cu kernels.cu)
peertrain_emulated_program(emulated_list_devices SOURCES list_devices_main.cc)

file(GLOB tests CONFIGURE_DEPENDS *_test.cc)
set_source_files_properties(${tests} PROPERTIES COMPILE_OPTIONS -O0)
peertrain_emulated_program(cuda_emulator_test SOURCES ${tests} kernels.cu
  LINK peertrain_test_support)
add_dependencies(cuda_emulator_test emulated_twins emulated_list_devices)
peertrain_emulated_test(cuda_emulator_test)
