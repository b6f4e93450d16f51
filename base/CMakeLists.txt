add_library(peertrain_base INTERFACE)
target_include_directories(peertrain_base INTERFACE include)
target_link_libraries(peertrain_base INTERFACE absl::status absl::statusor absl::strings
                      absl::str_format)
