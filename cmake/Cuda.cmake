# Finds the CUDA toolkit, and declares the modules that hold all CUDA code.

set(PEERTRAIN_CUDA AUTO CACHE STRING "Build the CUDA modules: ON, OFF, or AUTO if there is an nvcc")
set(PEERTRAIN_HAVE_CUDA OFF)
if(PEERTRAIN_CUDA STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    set(PEERTRAIN_HAVE_CUDA ON)
  endif()
elseif(PEERTRAIN_CUDA)
  set(PEERTRAIN_HAVE_CUDA ON)
endif()

if(PEERTRAIN_HAVE_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 75 80-real 86-real 90-real 100-real 120)
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  # CMake 3.25 does not know that nvcc has C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
  if(PEERTRAIN_CCACHE AND NOT CMAKE_CUDA_COMPILER_LAUNCHER)
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${PEERTRAIN_CCACHE})
  endif()
endif()

# peertrain_cuda_module(NAME FOLDER dir INCLUDE dir...)
# lib/peertrain/libNAME.so, of the folder's .cu and .cc files. Nothing without a toolkit. The tests
# find its sources and include folders through the target, to build it again for the emulator.
function(peertrain_cuda_module name)
  if(NOT PEERTRAIN_HAVE_CUDA)
    return()
  endif()
  cmake_parse_arguments(ARG "" "FOLDER" "INCLUDE" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_FOLDER}/*.cu ${ARG_FOLDER}/*.cc)
  if(NOT sources)
    return()
  endif()
  add_library(${name} MODULE ${sources})
  target_include_directories(${name} PRIVATE ${ARG_INCLUDE})
  target_link_libraries(${name} PRIVATE peertrain_bare_base CUDA::cudart_static CUDA::cublas)
  # As on the CPU, a multiply-add is fused only where the source says so.
  set(nvcc_options --expt-relaxed-constexpr --fmad=false -Xptxas=-warn-spills)
  if(PEERTRAIN_WERROR)
    list(APPEND nvcc_options -Werror=all-warnings -Xptxas=-Werror)
  endif()
  target_compile_options(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
  set_target_properties(${name} PROPERTIES
    CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/peertrain
    INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${name} DESTINATION lib/peertrain)
  set_property(GLOBAL APPEND PROPERTY PEERTRAIN_CUDA_MODULES ${name})
endfunction()
