peertrain_library(trainer_components FOLDERS .
  PUBLIC trainer_nn
  PRIVATE absl::strings)
