peertrain_library(trainer_huggingface FOLDERS .
  PUBLIC trainer_schema trainer_io
  PRIVATE trainer_nn trainer_subwords trainer_text nlohmann_json::nlohmann_json absl::strings)
