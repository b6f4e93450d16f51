add_executable(peertrain_cli main.cc command_line.cc doctor.cc)
set_target_properties(peertrain_cli PROPERTIES OUTPUT_NAME peertrain)
target_link_libraries(peertrain_cli PRIVATE
  trainer_training trainer_checks trainer_nn_cpu hwy::hwy CLI11::CLI11)
# CLI11 takes long to optimize, and runs once.
set_source_files_properties(command_line.cc PROPERTIES COMPILE_OPTIONS -O0
  COMPILE_DEFINITIONS PEERTRAIN_VERSION="${PROJECT_VERSION}")
