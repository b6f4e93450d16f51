peertrain_library(trainer_config FOLDERS .
  PUBLIC trainer_schema trainer_corpus trainer_spacy_io
  PRIVATE trainer_io trainer_text nlohmann_json::nlohmann_json absl::strings absl::str_format)
