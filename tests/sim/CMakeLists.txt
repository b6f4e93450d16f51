peertrain_test(sim_test FOLDERS . recovery LABELS sanitize
  LINK peertrain_protocol peertrain_coordinator peertrain_internal)
# Unlike other tests, the simulator runs long enough to repay optimizing.
target_compile_options(sim_test PRIVATE -O1)
