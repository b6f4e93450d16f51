peertrain_library(trainer_training FOLDERS .
  PUBLIC trainer_config trainer_components trainer_io trainer_text peertrain
  PRIVATE trainer_nn_cpu nlohmann_json::nlohmann_json absl::strings absl::str_format Threads::Threads)
