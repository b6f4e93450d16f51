peertrain_test(components_test FOLDERS . LINK trainer_components trainer_nn_cpu)
