# The check of a GPU, as a part of the whole build. standalone/ builds it with no other library.
peertrain_library(gpu_check_parts FOLDERS .
  PUBLIC peertrain_internal trainer_components Threads::Threads)
target_include_directories(gpu_check_parts PUBLIC ..)

add_executable(gpu_check check_main.cc)
target_link_libraries(gpu_check PRIVATE gpu_check_parts trainer_checks)
set_target_properties(gpu_check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_library(fake_nvml MODULE fake_nvml/nvml.cc)
set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fake_nvml)

# Only standalone/ runs it. Here it gives clang-tidy a compile command.
add_library(gpu_probe OBJECT probe_main.cc)
target_link_libraries(gpu_probe PRIVATE gpu_check_parts)
