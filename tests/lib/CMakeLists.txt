peertrain_test(lib_test FOLDERS . LABELS sanitize
  LINK peertrain peertrain_internal peertrain_transport peertrain_proto peertrain_coordinator hwy::hwy)
