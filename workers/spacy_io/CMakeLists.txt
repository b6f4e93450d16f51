peertrain_library(trainer_spacy_io FOLDERS .
  PUBLIC trainer_schema trainer_text trainer_io trainer_vectors
  PRIVATE nlohmann_json::nlohmann_json)
