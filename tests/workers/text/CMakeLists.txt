peertrain_test(text_test FOLDERS . LINK trainer_text)
