peertrain_library(trainer_inspection FOLDERS .
  PUBLIC trainer_training
  PRIVATE absl::flat_hash_map absl::hash absl::strings absl::str_format)
