peertrain_test(sim_test FOLDERS . recovery LABELS sanitize
  LINK peertrain_protocol peertrain_coordinator peertrain_internal)
# Unlike the tests, the simulator runs long enough to repay optimizing.
set_source_files_properties(ledger.cc ledger_audit.cc network.cc simulated_worker.cc simulator.cc
                            recovery/process.cc recovery/world.cc
                            PROPERTIES COMPILE_OPTIONS -O1)
