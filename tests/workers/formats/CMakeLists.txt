peertrain_test(formats_test FOLDERS . LINK trainer_formats ZLIB::ZLIB)
