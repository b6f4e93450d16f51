set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_executable(step_bench step_main.cc)
target_include_directories(step_bench PRIVATE ..)
target_link_libraries(step_bench PRIVATE trainer_components trainer_nn_cpu absl::strings)

add_executable(block_bench block_main.cc)
target_link_libraries(block_bench PRIVATE trainer_nn_cpu hwy::hwy absl::strings absl::str_format)

add_executable(limits_bench limits_main.cc)
target_include_directories(limits_bench PRIVATE ..)
target_link_libraries(limits_bench PRIVATE peertrain_base hwy::hwy absl::strings absl::str_format)
# Its chains are an array of vectors, which takes vectors of a known size.
target_compile_definitions(limits_bench PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")

add_executable(reading_bench reading_main.cc)
target_link_libraries(reading_bench PRIVATE trainer_formats)

add_executable(vectors_bench vectors_main.cc)
target_link_libraries(vectors_bench PRIVATE trainer_vectors absl::strings absl::str_format)

foreach(name exchange paced recovery scaling sparse)
  add_executable(${name}_bench ${name}_main.cc)
  target_link_libraries(${name}_bench PRIVATE peertrain peertrain_base absl::strings absl::str_format)
endforeach()

# Only ./dev bench installs Gloo.
find_package(Gloo QUIET)
if(Gloo_FOUND)
  find_package(Threads REQUIRED)
  add_executable(gloo_bench gloo_main.cc)
  # Its sums are templates. This gives them the vectors that peertrain chooses at run time. With
  # -include, the lint does without its precompiled header, which is for another CPU.
  target_compile_options(gloo_bench PRIVATE -march=native "SHELL:-include gloo/config.h")
  target_link_libraries(gloo_bench PRIVATE gloo Threads::Threads)
endif()
