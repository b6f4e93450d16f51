peertrain_test(lib_test FOLDERS . LABELS sanitize
  LINK peertrain peertrain_internal peertrain_transport peertrain_proto peertrain_coordinator hwy::hwy)
# Newer Protobuf's headers mark a container's spare room for ASan, but its library, which is built
# without ASan, fills that room without saying so.
set_tests_properties(lib_test PROPERTIES
  ENVIRONMENT_MODIFICATION ASAN_OPTIONS=path_list_append:detect_container_overflow=0)

add_subdirectory(gpu)
