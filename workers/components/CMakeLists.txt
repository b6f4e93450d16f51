peertrain_library(trainer_components FOLDERS .
  PUBLIC trainer_nn
  PRIVATE trainer_nn_cpu absl::strings)
