# Compiler settings, and the functions that declare the project's targets.

# In another project's build, these are that project's to choose.
if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  find_program(PEERTRAIN_CCACHE ccache)
  if(PEERTRAIN_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${PEERTRAIN_CCACHE})
  endif()
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# No implicit fused multiply-add: a result must not depend on how a loop was split.
set(cxx_options -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  list(APPEND cxx_options -Wno-restrict) # GCC 12 reports overlaps that std::string does not have.
endif()
# Messages name files from the project's root, so two checkouts give the same objects.
list(APPEND cxx_options -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(PEERTRAIN_WERROR)
  list(APPEND cxx_options -Werror)
endif()
if(PEERTRAIN_SANITIZE)
  list(APPEND cxx_options -fsanitize=${PEERTRAIN_SANITIZE} -fno-sanitize-recover=all
       -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${PEERTRAIN_SANITIZE})
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # The instrumentation makes GCC see uninitialized values in std::variant that are not there.
    list(APPEND cxx_options -Wno-maybe-uninitialized)
  endif()
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>")

# Compiles a target's files as one, which is several times quicker, since they share most of their
# templates. Files with options of their own stay apart. -DCMAKE_UNITY_BUILD=OFF turns it off.
function(peertrain_unify target)
  if(DEFINED CMAKE_UNITY_BUILD AND NOT CMAKE_UNITY_BUILD)
    return()
  endif()
  # All in one unit, so that a clash of private names shows as soon as it is made.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  # GCC takes the included sources for headers, where a private type in a class would be a fault.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  # Highway includes these again for each instruction set.
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    file(STRINGS ${source} dispatches REGEX "hwy/foreach_target.h")
    if(dispatches)
      set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
  endforeach()
endfunction()

# peertrain_library(NAME FOLDERS dir... [PUBLIC target...] [PRIVATE target...])
# A static library of the .cc files in the folders, except those named *main.cc.
function(peertrain_library name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;PUBLIC;PRIVATE" ${ARGN})
  list(TRANSFORM ARG_FOLDERS APPEND "/*.cc")
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_FOLDERS})
  list(FILTER sources EXCLUDE REGEX "main\\.cc$")
  add_library(${name} STATIC ${sources})
  peertrain_unify(${name})
  target_link_libraries(${name} PUBLIC ${ARG_PUBLIC} PRIVATE peertrain_base ${ARG_PRIVATE})
endfunction()

# peertrain_test(NAME FOLDERS dir... LINK target... [LABELS label...])
# A Catch2 program of the .cc files in the folders.
function(peertrain_test name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;LINK;LABELS" ${ARGN})
  list(TRANSFORM ARG_FOLDERS APPEND "/*.cc")
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_FOLDERS})
  add_executable(${name} ${sources})
  peertrain_unify(${name})
  # Tests are mostly assertions, which take long to optimize and gain nothing from it.
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_link_libraries(${name} PRIVATE peertrain_test_support ${ARG_LINK})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES LABELS "${ARG_LABELS}" TIMEOUT 900)
endfunction()
