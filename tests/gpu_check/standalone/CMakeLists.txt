# What ./dev gpu-check builds: both CUDA modules and their check, with nothing but a C++ compiler
# and the CUDA toolkit. It takes its sources from the rest of the repository.
cmake_minimum_required(VERSION 3.22)

get_filename_component(root ${CMAKE_CURRENT_SOURCE_DIR}/../../.. ABSOLUTE)
# Programs load only modules of their own version.
file(STRINGS ${root}/CMakeLists.txt declaration REGEX "^project\\(")
string(REGEX MATCH "[0-9]+\\.[0-9.]+" version "${declaration}")
project(peertrain_gpu_check VERSION ${version} LANGUAGES CXX)

set(PEERTRAIN_GPU_ARCHITECTURES "" CACHE STRING
    "What gpu_probe printed, such as 80;90. Without it, only gpu_probe is built.")

include(${root}/cmake/Targets.cmake)

add_executable(gpu_probe ../probe_main.cc ../find_gpus.cc)
target_include_directories(gpu_probe PRIVATE ${root}/tests)
target_link_libraries(gpu_probe PRIVATE ${CMAKE_DL_LIBS})
if(NOT PEERTRAIN_GPU_ARCHITECTURES)
  return()
endif()

# For a GPU that is newer than the toolkit, the driver compiles the PTX of an older one.
include(${root}/cmake/CudaToolkit.cmake)
peertrain_find_nvcc(nvcc)
if(nvcc)
  peertrain_nvcc_architectures(${nvcc} known)
  set(CMAKE_CUDA_ARCHITECTURES)
  foreach(wanted ${PEERTRAIN_GPU_ARCHITECTURES})
    set(nearest ${wanted})
    foreach(architecture ${known})
      if(architecture LESS_EQUAL wanted)
        set(nearest ${architecture})
      endif()
    endforeach()
    list(APPEND CMAKE_CUDA_ARCHITECTURES ${nearest})
  endforeach()
  list(REMOVE_DUPLICATES CMAKE_CUDA_ARCHITECTURES)
endif()
set(PEERTRAIN_CUDA ON CACHE STRING "" FORCE)
find_package(Threads REQUIRED)
include(${root}/cmake/Cuda.cmake)

add_library(peertrain_bare_base INTERFACE)
target_include_directories(peertrain_bare_base INTERFACE ${root}/base/include)
target_compile_definitions(peertrain_bare_base INTERFACE PEERTRAIN_MODULE_VERSION="${version}")
target_link_libraries(peertrain_bare_base INTERFACE ${CMAKE_DL_LIBS})

set(includes ${root}/lib ${root}/lib/include ${root}/workers)
peertrain_cuda_module(peertrain_cuda FOLDER ${root}/lib/device/cuda INCLUDE ${includes})
peertrain_cuda_module(peertrain_cuda_layers FOLDER ${root}/workers/nn/cuda INCLUDE ${includes})

set(folders lib/model lib/device workers/nn workers/nn/cpu workers/components workers/checks
    tests/gpu_check)
list(TRANSFORM folders REPLACE "(.+)" "${root}/\\1/*.cc")
file(GLOB sources CONFIGURE_DEPENDS ${folders})
# These need Highway, oneDNN or Abseil, or are another program.
list(FILTER sources EXCLUDE REGEX "/(tuned_[a-z0-9_]+|spacy_layout|probe_main)\\.cc$")
add_executable(gpu_check ${sources})
target_include_directories(gpu_check PRIVATE ${includes} ${root}/tests)
target_link_libraries(gpu_check PRIVATE peertrain_bare_base Threads::Threads)
