peertrain_library(trainer_spacy_io FOLDERS .
  PUBLIC trainer_schema trainer_text
  PRIVATE trainer_io nlohmann_json::nlohmann_json)
