peertrain_library(trainer_cli FOLDERS .
  PUBLIC trainer_training
  PRIVATE trainer_checks trainer_nn_cpu hwy::hwy CLI11::CLI11)
# CLI11 takes long to optimize, and runs once.
target_compile_options(trainer_cli PRIVATE -O0)
target_compile_definitions(trainer_cli PRIVATE PEERTRAIN_VERSION="${PROJECT_VERSION}")

add_executable(peertrain_cli main.cc)
set_target_properties(peertrain_cli PROPERTIES OUTPUT_NAME peertrain)
target_link_libraries(peertrain_cli PRIVATE trainer_cli)
