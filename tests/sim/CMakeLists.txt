peertrain_test(sim_test FOLDERS . LABELS sanitize LINK peertrain_protocol peertrain_internal)
# Unlike the tests, the simulator runs long enough to repay optimizing.
set_source_files_properties(ledger.cc ledger_audit.cc network.cc simulated_worker.cc simulator.cc
                            PROPERTIES COMPILE_OPTIONS -O1)
