peertrain_test(vectors_test FOLDERS . LINK trainer_vectors trainer_text trainer_io ZLIB::ZLIB)
