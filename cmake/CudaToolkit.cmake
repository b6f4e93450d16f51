# Finds nvcc and tries it, before CMake's own test, which would end the run with pages of output.

# C++20 came to nvcc in this version.
set(PEERTRAIN_OLDEST_CUDA 12.0)
# Code for an architecture also runs on the later ones of its generation: that for 86 on 89.
set(PEERTRAIN_WANTED_ARCHITECTURES 70 75 80 86 90 100 120)

# Sets `result` to nvcc's path, or to a false value.
function(peertrain_find_nvcc result)
  if(CMAKE_CUDA_COMPILER)
    list(GET CMAKE_CUDA_COMPILER 0 name)
  elseif(NOT "$ENV{CUDACXX}" STREQUAL "")
    get_filename_component(name "$ENV{CUDACXX}" PROGRAM PROGRAM_ARGS ignored)
  else()
    set(name nvcc)
  endif()
  find_program(peertrain_nvcc NAMES "${name}" NO_CACHE PATH_SUFFIXES bin
               HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT
               PATHS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda)
  set(${result} "${peertrain_nvcc}" PARENT_SCOPE)
endfunction()

# Sets `problem` to why `nvcc` cannot build the modules with `host_compiler`, and to the mend, or to
# nothing.
function(peertrain_try_nvcc nvcc host_compiler problem)
  set(${problem} "" PARENT_SCOPE)
  execute_process(COMMAND ${nvcc} --version OUTPUT_VARIABLE banner ERROR_QUIET)
  if(NOT banner MATCHES "release ([0-9]+\\.[0-9]+)")
    set(${problem} "${nvcc} is not a working nvcc: set CUDACXX to one" PARENT_SCOPE)
    return()
  endif()
  set(version ${CMAKE_MATCH_1})
  if(version VERSION_LESS PEERTRAIN_OLDEST_CUDA)
    set(${problem} "${nvcc} is of CUDA ${version}, which is too old: install \
${PEERTRAIN_OLDEST_CUDA} or later, and set CUDACXX to its nvcc" PARENT_SCOPE)
    return()
  endif()

  set(tried "${nvcc} ${version} ${host_compiler}")
  if(tried STREQUAL "${PEERTRAIN_WORKING_NVCC}")
    return()
  endif()
  set(trial ${CMAKE_BINARY_DIR}/CMakeFiles/peertrain_nvcc_trial)
  file(WRITE ${trial}.cu "#include <string>\n__global__ void Kernel() {}\nint main() {}\n")
  separate_arguments(flags NATIVE_COMMAND "$ENV{CUDAFLAGS} ${CMAKE_CUDA_FLAGS}")
  execute_process(COMMAND ${nvcc} -ccbin ${host_compiler} -std=c++20 ${flags} ${trial}.cu -o ${trial}
                  RESULT_VARIABLE failed OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT failed)
    set(PEERTRAIN_WORKING_NVCC "${tried}" CACHE INTERNAL "")
  elseif(output MATCHES "(unsupported [^\n]* version![^!\n]*)")
    set(${problem} "CUDA ${version} rejects the host compiler ${host_compiler} (${CMAKE_MATCH_1}): \
set CUDAHOSTCXX to an older one, or install a newer toolkit" PARENT_SCOPE)
  else()
    string(REGEX MATCH "[^\n]*(error|fatal|cannot|not found)[^\n]*" first_error "${output}")
    set(${problem} "${nvcc} cannot build a program with ${host_compiler} (${first_error}): set \
CUDAHOSTCXX to a compiler that CUDA ${version} supports, or reinstall the toolkit" PARENT_SCOPE)
  endif()
endfunction()

# Sets `result` to the architectures that `nvcc` has, such as 75;80;90.
function(peertrain_nvcc_architectures nvcc result)
  execute_process(COMMAND ${nvcc} --list-gpu-arch OUTPUT_VARIABLE listed COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[0-9]+" known "${listed}")
  list(SORT known COMPARE NATURAL)
  set(${result} ${known} PARENT_SCOPE)
endfunction()

# Sets `result` to a value for CMAKE_CUDA_ARCHITECTURES: machine code for each wanted one that is
# `known`, and PTX for the oldest and the newest, from which the driver compiles for all others.
function(peertrain_default_architectures known result)
  set(chosen)
  foreach(architecture ${PEERTRAIN_WANTED_ARCHITECTURES})
    if(architecture IN_LIST known)
      list(APPEND chosen ${architecture}-real)
    endif()
  endforeach()
  list(TRANSFORM chosen REPLACE "-real" "" AT 0 -1)
  set(${result} ${chosen} PARENT_SCOPE)
endfunction()

function(peertrain_require_architectures asked known)
  foreach(architecture ${asked})
    string(REGEX MATCH "^[0-9]+" number "${architecture}")
    if(number AND NOT number IN_LIST known)
      list(JOIN known ", " known)
      message(FATAL_ERROR "This CUDA toolkit cannot compile for sm_${number}, only for ${known}: "
              "change CMAKE_CUDA_ARCHITECTURES or CUDAARCHS, or set CUDACXX to another toolkit's "
              "nvcc. sm_70 takes CUDA 12.")
    endif()
  endforeach()
endfunction()
