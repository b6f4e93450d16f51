peertrain_library(peertrain_flags FOLDERS flags watch
  PUBLIC peertrain_coordinator peertrain
  PRIVATE peertrain_transport)
target_include_directories(peertrain_flags PUBLIC .)
# Without it, --metrics is refused.
find_package(prometheus-cpp CONFIG QUIET)
if(TARGET prometheus-cpp::pull)
  target_link_libraries(peertrain_flags PRIVATE prometheus-cpp::pull)
  target_compile_definitions(peertrain_flags PRIVATE PEERTRAIN_HAS_PROMETHEUS)
endif()

peertrain_library(peertrain_launch FOLDERS launch hosts
  PUBLIC peertrain_flags
  PRIVATE peertrain peertrain_transport CLI11::CLI11 Threads::Threads)

add_executable(peertrain-launch launch_main.cc)
target_link_libraries(peertrain-launch PRIVATE peertrain_launch)
add_executable(peertrain-server server_main.cc)
target_link_libraries(peertrain-server PRIVATE peertrain_flags CLI11::CLI11)
add_executable(peertrain::launch ALIAS peertrain-launch)
set_target_properties(peertrain-launch PROPERTIES EXPORT_NAME launch)

# CLI11 takes long to optimize, and runs once.
set_source_files_properties(launch/arguments.cc server_main.cc PROPERTIES
  COMPILE_OPTIONS -O0
  COMPILE_DEFINITIONS PEERTRAIN_VERSION="${PROJECT_VERSION}")
