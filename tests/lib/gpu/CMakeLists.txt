if(NOT PEERTRAIN_HAVE_CUDA)
  peertrain_emulated_test(lib_gpu_test)
  return()
endif()

# The tests call CUDA themselves, so they are linked twice: for real GPUs, and for emulated ones.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(lib_gpu_tests OBJECT ${sources} ../toy_training.cc)
peertrain_unify(lib_gpu_tests)
target_compile_options(lib_gpu_tests PRIVATE -O0)
target_include_directories(lib_gpu_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(lib_gpu_tests PUBLIC peertrain_test_support peertrain peertrain_internal
                      peertrain_coordinator)

# nvcc gets a copy, since one file cannot be both CUDA and C++ in one folder's targets.
configure_file(toy_optimizer.cu toy_optimizer_for_nvcc.cu COPYONLY)
add_executable(lib_gpu_test ${CMAKE_CURRENT_BINARY_DIR}/toy_optimizer_for_nvcc.cu)
target_link_libraries(lib_gpu_test PRIVATE lib_gpu_tests CUDA::cudart_static CUDA::cublas)
add_dependencies(lib_gpu_test peertrain_cuda)
add_test(NAME lib_gpu_test COMMAND lib_gpu_test)
set_tests_properties(lib_gpu_test PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: no GPU" TIMEOUT 900)

add_executable(lib_emulated_test toy_optimizer.cu)
peertrain_emulate(lib_emulated_test)
target_link_libraries(lib_emulated_test PRIVATE lib_gpu_tests cuda_emulator)
peertrain_emulated_test(lib_emulated_test)

set_target_properties(lib_gpu_test lib_emulated_test PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
