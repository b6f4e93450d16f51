peertrain_library(trainer_checks FOLDERS . PUBLIC trainer_nn PRIVATE trainer_nn_cpu)
