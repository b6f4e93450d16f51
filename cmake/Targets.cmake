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

# peertrain_library(NAME FOLDERS dir... [PUBLIC target...] [PRIVATE target...])
# A static library of the .cc files in the folders, except those named *main.cc.
function(peertrain_library name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;PUBLIC;PRIVATE" ${ARGN})
  list(TRANSFORM ARG_FOLDERS APPEND "/*.cc")
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_FOLDERS})
  list(FILTER sources EXCLUDE REGEX "main\\.cc$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARG_PUBLIC} PRIVATE peertrain_base ${ARG_PRIVATE})
endfunction()

# peertrain_test(NAME FOLDERS dir... LINK target... [LABELS label...])
# A Catch2 program of the .cc files in the folders.
function(peertrain_test name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;LINK;LABELS" ${ARGN})
  list(TRANSFORM ARG_FOLDERS APPEND "/*.cc")
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_FOLDERS})
  add_executable(${name} ${sources})
  # Tests are mostly assertions, which take long to optimize and gain nothing from it.
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_link_libraries(${name} PRIVATE peertrain_test_support ${ARG_LINK})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES LABELS "${ARG_LABELS}" TIMEOUT 900)
endfunction()
