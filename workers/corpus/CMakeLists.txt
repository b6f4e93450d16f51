peertrain_library(trainer_corpus FOLDERS .
  PUBLIC trainer_formats trainer_io absl::function_ref
  PRIVATE nlohmann_json::nlohmann_json)
