peertrain_test(nn_test FOLDERS . LINK trainer_checks trainer_nn_cpu hwy::hwy)
