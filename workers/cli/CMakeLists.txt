peertrain_library(trainer_cli FOLDERS .
  PUBLIC trainer_training
  PRIVATE trainer_inspection trainer_checks trainer_nn_cpu hwy::hwy CLI11::CLI11)
# CLI11 takes long to optimize, and runs once.
target_compile_options(trainer_cli PRIVATE -O0)
target_compile_definitions(trainer_cli PRIVATE PEERTRAIN_VERSION="${PROJECT_VERSION}")

add_executable(peertrain_cli main.cc)
set_target_properties(peertrain_cli PROPERTIES OUTPUT_NAME peertrain)
target_link_libraries(peertrain_cli PRIVATE trainer_cli hwy::hwy)
# It loads these at run time, so a build of the trainer alone would lack them on a GPU.
if(PEERTRAIN_HAVE_CUDA)
  add_dependencies(peertrain_cli peertrain_cuda peertrain_cuda_layers)
endif()

# The program writes its own completions, where it can run as it is.
if(PEERTRAIN_INSTALL AND NOT CMAKE_CROSSCOMPILING AND NOT PEERTRAIN_SANITIZE)
  include(GNUInstallDirs)
  set(shells bash zsh fish)
  set(names peertrain _peertrain peertrain.fish)
  set(folders bash-completion/completions zsh/site-functions fish/vendor_completions.d)
  foreach(shell name folder IN ZIP_LISTS shells names folders)
    set(script ${CMAKE_CURRENT_BINARY_DIR}/completion.${shell})
    add_custom_command(TARGET peertrain_cli POST_BUILD
      COMMAND peertrain_cli completion ${shell} > ${script} BYPRODUCTS ${script} VERBATIM)
    install(FILES ${script} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder} RENAME ${name})
  endforeach()
endif()
