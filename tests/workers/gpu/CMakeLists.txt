peertrain_test(gpu_test FOLDERS . LINK gpu_check_parts trainer_checks trainer_nn_cpu)
# On the emulator, which takes time, only the tests that use a GPU.
peertrain_emulated_test(gpu_test [gpu])
