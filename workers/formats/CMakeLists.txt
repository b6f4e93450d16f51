peertrain_library(trainer_formats FOLDERS .
  PUBLIC trainer_schema trainer_io trainer_text
  PRIVATE nlohmann_json::nlohmann_json)
