find_package(simdjson CONFIG REQUIRED)

peertrain_library(trainer_formats FOLDERS .
  PUBLIC trainer_schema trainer_io trainer_text
  PRIVATE simdjson::simdjson absl::strings)
