# Finds the CUDA toolkit, and declares the modules that hold all CUDA code.

include(${CMAKE_CURRENT_LIST_DIR}/CudaToolkit.cmake)

set(PEERTRAIN_CUDA AUTO CACHE STRING "Build the CUDA modules: ON, OFF, or AUTO if it can be done")
string(TOUPPER "${PEERTRAIN_CUDA}" cuda_wish)

set(cuda_problem "")
set(nvcc "")
if(NOT PEERTRAIN_CUDA)
  set(cuda_problem "PEERTRAIN_CUDA is ${PEERTRAIN_CUDA}")
elseif(PEERTRAIN_SANITIZE)
  set(cuda_problem "PEERTRAIN_SANITIZE is set, and nvcc's code cannot be sanitized")
else()
  # Modules and programs hand each other C++ objects, so by default one compiler builds both.
  if(NOT "$ENV{CUDAHOSTCXX}" STREQUAL "")
    set(CMAKE_CUDA_HOST_COMPILER "$ENV{CUDAHOSTCXX}" CACHE FILEPATH "nvcc's host compiler")
  endif()
  if(NOT CMAKE_CUDA_HOST_COMPILER)
    set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
  endif()
  peertrain_find_nvcc(nvcc)
  if(nvcc)
    peertrain_try_nvcc(${nvcc} ${CMAKE_CUDA_HOST_COMPILER} cuda_problem)
  else()
    set(cuda_problem "nvcc was not found: install the CUDA toolkit, or set CUDACXX to its nvcc")
  endif()
endif()

if(cuda_problem STREQUAL "")
  peertrain_nvcc_architectures(${nvcc} known_architectures)
  if(NOT "$ENV{CUDAARCHS}" STREQUAL "")
    set(CMAKE_CUDA_ARCHITECTURES "$ENV{CUDAARCHS}" CACHE STRING "CUDA architectures")
  endif()
  peertrain_require_architectures("${CMAKE_CUDA_ARCHITECTURES}" "${known_architectures}")
  if(NOT CMAKE_CUDA_COMPILER AND "$ENV{CUDACXX}" STREQUAL "")
    set(CMAKE_CUDA_COMPILER ${nvcc} CACHE FILEPATH "CUDA compiler" FORCE)
  endif()
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    # The enclosing project may enable CUDA later, and then needs CMake's default in the cache.
    enable_language(CUDA)
    set(PEERTRAIN_CMAKES_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}" CACHE INTERNAL "")
  endif()
  if("${CMAKE_CUDA_ARCHITECTURES}" STREQUAL "${PEERTRAIN_CMAKES_ARCHITECTURES}")
    peertrain_default_architectures("${known_architectures}" CMAKE_CUDA_ARCHITECTURES)
  endif()
  enable_language(CUDA)
  # Debian 12's CMake fails on a toolkit without nvToolsExt, if the project asks for 3.25.
  set(required_cmake ${CMAKE_MINIMUM_REQUIRED_VERSION})
  set(CMAKE_MINIMUM_REQUIRED_VERSION 3.24)
  find_package(CUDAToolkit QUIET)
  set(CMAKE_MINIMUM_REQUIRED_VERSION ${required_cmake})
  if(NOT TARGET CUDA::cublas OR NOT TARGET CUDA::cudart_static)
    set(cuda_problem "the toolkit of ${nvcc} lacks cuBLAS or the static runtime: install them")
  endif()
endif()

set(PEERTRAIN_HAVE_CUDA OFF)
if(cuda_problem STREQUAL "")
  set(PEERTRAIN_HAVE_CUDA ON)
  message(STATUS "CUDA modules: CUDA ${CUDAToolkit_VERSION}, for ${CMAKE_CUDA_ARCHITECTURES}")
  # CMake 3.25 does not know that nvcc has C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
  # Or an older CUDAHOSTCXX's libstdc++ would be linked in place of the C++ compiler's.
  list(FILTER CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES EXCLUDE REGEX "/gcc/")
  # CUDA 12.8 and 12.9 warn of sm_70 in every file.
  add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-Wno-deprecated-gpu-targets>)
  if(PEERTRAIN_CCACHE AND NOT CMAKE_CUDA_COMPILER_LAUNCHER)
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${PEERTRAIN_CCACHE})
  endif()
elseif(PEERTRAIN_CUDA AND NOT cuda_wish STREQUAL "AUTO")
  message(FATAL_ERROR "PEERTRAIN_CUDA is ${PEERTRAIN_CUDA}, but ${cuda_problem}.")
elseif("$ENV{PEERTRAIN_REQUIRE_CUDA}" AND NOT PEERTRAIN_SANITIZE)
  message(FATAL_ERROR "PEERTRAIN_REQUIRE_CUDA is set, but ${cuda_problem}.")
elseif(nvcc)
  # Whoever has a toolkit expects modules.
  message(WARNING "Building without the CUDA modules, so for CPUs only: ${cuda_problem}.")
else()
  message(STATUS "Building without the CUDA modules, so for CPUs only: ${cuda_problem}")
endif()

# peertrain_finds_modules(TARGET)
# Gives programs that link the static target a run path to the modules, in the build and once installed.
function(peertrain_finds_modules target)
  if(PEERTRAIN_HAVE_CUDA)
    # Those in bin/ find them anyway. They are also installed, and CMake would end their run path
    # with an empty entry, which means the working folder.
    set(in_bin $<STREQUAL:$<TARGET_PROPERTY:RUNTIME_OUTPUT_DIRECTORY>,${PROJECT_BINARY_DIR}/bin>)
    target_link_directories(${target} INTERFACE
      $<BUILD_INTERFACE:$<$<NOT:${in_bin}>:${PROJECT_BINARY_DIR}/lib/peertrain>>)
    # An option, since CMake would take a link folder off the run path when users install.
    target_link_options(${target} INTERFACE
                        "$<INSTALL_INTERFACE:LINKER:-rpath,$<INSTALL_PREFIX>/lib/peertrain>")
  endif()
endfunction()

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
    INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
  set_property(GLOBAL APPEND PROPERTY PEERTRAIN_CUDA_MODULES ${name})
endfunction()
