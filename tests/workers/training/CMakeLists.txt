peertrain_test(training_test FOLDERS . LINK trainer_training)
