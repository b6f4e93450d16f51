# The emulator, and the CUDA modules built again for it. Nothing here is installed.

# peertrain_emulated_test(TARGET [argument...])
# Runs a test program again on two emulated GPUs, as TARGET.emulated.lazy and TARGET.emulated.seeded.
function(peertrain_emulated_test target)
  if(NOT PEERTRAIN_HAVE_CUDA)
    add_test(NAME ${target}.emulated
             COMMAND ${CMAKE_COMMAND} -E echo "skipped: the emulator needs the CUDA toolkit")
    set_tests_properties(${target}.emulated PROPERTIES SKIP_REGULAR_EXPRESSION "skipped")
    return()
  endif()
  add_dependencies(${target} cuda_emulator_modules)
  set(folder ${PROJECT_BINARY_DIR}/tests/emulator)
  set(names lazy seeded)
  set(orders lazy 1)
  foreach(name order IN ZIP_LISTS names orders)
    add_test(NAME ${target}.emulated.${name} COMMAND ${target} ${ARGN})
    set(environment
        LD_LIBRARY_PATH=path_list_prepend:${folder} PEERTRAIN_MODULE_PATH=set:${folder}
        CUDA_VISIBLE_DEVICES=unset: CUDA_EMULATOR_DEVICES=set:2 CUDA_EMULATOR_ORDER=set:${order})
    set_tests_properties(${target}.emulated.${name} PROPERTIES
      ENVIRONMENT_MODIFICATION "${environment}" LABELS emulated TIMEOUT 900)
  endforeach()
endfunction()

# Has g++ compile the target's .cu files, which no other target of this directory may give to nvcc.
function(peertrain_emulate target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cu$")
  # The sanitizers' calls go to device/hooks.cc, and not to their own libraries.
  set(options -include cuda_emulator/device/prelude.h -O2 -g1 -fno-strict-aliasing
      -fsanitize=thread,bounds,alignment -fsanitize-recover=bounds,alignment
      --param=tsan-instrument-func-entry-exit=0 -Wno-tsan -Wno-unknown-pragmas)
  set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${options}")
  # ASan would lose its way among the fibers' stacks.
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
  target_link_libraries(${target} PRIVATE cuda_emulator_hooks peertrain_bare_base)
endfunction()

# peertrain_emulated_program(NAME SOURCES file... [LINK target...])
# tests/bin/NAME, whose CUDA calls go to the emulator. Nothing without a toolkit.
function(peertrain_emulated_program name)
  if(NOT PEERTRAIN_HAVE_CUDA)
    return()
  endif()
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  peertrain_emulate(${name})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endfunction()

if(NOT PEERTRAIN_HAVE_CUDA)
  peertrain_emulated_test(cuda_emulator_test)
  return()
endif()

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/emulator)

file(GLOB sources CONFIGURE_DEPENDS api/*.cc core/*.cc)
add_library(cuda_emulator SHARED ${sources})
peertrain_unify(cuda_emulator)
target_include_directories(cuda_emulator PUBLIC ..)
target_include_directories(cuda_emulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(cuda_emulator PRIVATE -O2 -fopenmp-simd -fno-semantic-interposition
                       -fno-sanitize=all)
target_link_libraries(cuda_emulator PRIVATE ${CMAKE_DL_LIBS})
target_link_options(cuda_emulator PRIVATE LINKER:--no-undefined LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(cuda_emulator PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)

add_library(cuda_emulator_hooks STATIC device/hooks.cc)
target_compile_options(cuda_emulator_hooks PRIVATE -O2 -fno-plt -fno-sanitize=all)
target_link_libraries(cuda_emulator_hooks PUBLIC cuda_emulator)
set_target_properties(cuda_emulator_hooks PROPERTIES CXX_VISIBILITY_PRESET hidden)

add_custom_target(cuda_emulator_modules)
add_dependencies(cuda_emulator_modules cuda_emulator)
get_property(modules GLOBAL PROPERTY PEERTRAIN_CUDA_MODULES)
foreach(module IN LISTS modules)
  get_target_property(sources ${module} SOURCES)
  get_target_property(folders ${module} INCLUDE_DIRECTORIES)
  add_library(${module}_emulated MODULE ${sources})
  peertrain_emulate(${module}_emulated)
  if(folders)
    target_include_directories(${module}_emulated PRIVATE ${folders})
  endif()
  target_link_options(${module}_emulated PRIVATE LINKER:--no-undefined)
  set_target_properties(${module}_emulated PROPERTIES OUTPUT_NAME ${module}
                        CXX_VISIBILITY_PRESET hidden)
  add_dependencies(cuda_emulator_modules ${module}_emulated)
endforeach()

add_subdirectory(tests)
