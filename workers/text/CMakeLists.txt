# Debian ships no CMake package for these two.
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

# Each table becomes a string literal.
foreach(table symbols.tsv base_norms.tsv)
  file(READ data/${table} rows)
  file(CONFIGURE OUTPUT ${table}.inc CONTENT "R\"table(@rows@)table\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS data/${table})
endforeach()

peertrain_library(trainer_text FOLDERS .
  PUBLIC trainer_schema absl::flat_hash_map
  PRIVATE trainer_io nlohmann_json::nlohmann_json ${PCRE2_LIBRARY} ${UTF8PROC_LIBRARY})
target_include_directories(trainer_text PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(trainer_text SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR} ${UTF8PROC_INCLUDE_DIR})
