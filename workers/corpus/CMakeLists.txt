peertrain_library(trainer_corpus FOLDERS .
  PUBLIC trainer_formats
  PRIVATE nlohmann_json::nlohmann_json)
