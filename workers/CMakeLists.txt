find_package(nlohmann_json CONFIG REQUIRED)

# Plain types that the trainer's parts hand to each other.
add_library(trainer_schema INTERFACE)
target_include_directories(trainer_schema INTERFACE .)
target_link_libraries(trainer_schema INTERFACE peertrain_base)

foreach(part io config text subwords formats vectors huggingface corpus nn checks components spacy_io
             training inspection cli)
  add_subdirectory(${part})
endforeach()
