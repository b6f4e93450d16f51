peertrain_library(peertrain_coordinator FOLDERS coordinator
  PUBLIC peertrain_internal
  PRIVATE peertrain_transport peertrain_proto Threads::Threads)
target_include_directories(peertrain_coordinator PUBLIC .)
