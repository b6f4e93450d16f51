peertrain_test(config_test FOLDERS . LINK trainer_config)
