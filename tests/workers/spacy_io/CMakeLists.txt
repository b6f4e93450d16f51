peertrain_test(spacy_io_test FOLDERS . LINK trainer_spacy_io trainer_io)
