# What needs no other library, for the modules and the GPU check.
add_library(peertrain_bare_base INTERFACE)
target_include_directories(peertrain_bare_base INTERFACE include)
target_compile_definitions(peertrain_bare_base INTERFACE
                           PEERTRAIN_MODULE_VERSION="${PROJECT_VERSION}")
target_link_libraries(peertrain_bare_base INTERFACE ${CMAKE_DL_LIBS})

add_library(peertrain_base INTERFACE)
target_link_libraries(peertrain_base INTERFACE peertrain_bare_base absl::status absl::statusor
                      absl::strings absl::str_format)
