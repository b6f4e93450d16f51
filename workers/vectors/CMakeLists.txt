peertrain_library(trainer_vectors FOLDERS .
  PUBLIC trainer_schema
  PRIVATE trainer_formats trainer_io trainer_text nlohmann_json::nlohmann_json)
