peertrain_library(trainer_spacy_io FOLDERS .
  PUBLIC trainer_schema trainer_text trainer_io trainer_vectors trainer_huggingface
  PRIVATE trainer_subwords nlohmann_json::nlohmann_json)
