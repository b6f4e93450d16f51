# Also a project of its own, which builds against an installed peertrain.
cmake_minimum_required(VERSION 3.25)
project(peertrain_examples LANGUAGES CXX)

if(NOT TARGET peertrain::peertrain)
  find_package(peertrain REQUIRED)
endif()

foreach(example minimal own_loop peer_proxy softmax_regression survivor text_classifier word2vec)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE peertrain::peertrain)
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    enable_language(CUDA)
    # Or an older host compiler's libstdc++ would be linked in place of the C++ compiler's.
    list(FILTER CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES EXCLUDE REGEX "/gcc/")
    # Or Debian 12's CMake would fail on a toolkit without nvToolsExt.
    set(CMAKE_MINIMUM_REQUIRED_VERSION 3.24)
    find_package(CUDAToolkit REQUIRED)
  endif()
endif()
if(TARGET CUDA::cublas)
  add_executable(cuda_softmax_regression cuda/softmax_regression.cc cuda/loss_kernel.cu)
  target_link_libraries(cuda_softmax_regression PRIVATE peertrain::peertrain CUDA::cublas)
  # Or CUDA would follow C++ to 20, which CMake 3.25 does not know that nvcc has.
  set_target_properties(cuda_softmax_regression PROPERTIES CUDA_STANDARD 17)
else()
  message(STATUS "Leaving out the CUDA example, which needs nvcc and cuBLAS")
endif()
