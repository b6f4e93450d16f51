peertrain_library(trainer_subwords FOLDERS .
  PUBLIC trainer_schema
  PRIVATE trainer_io trainer_text nlohmann_json::nlohmann_json ${UTF8PROC_LIBRARY})
target_include_directories(trainer_subwords SYSTEM PRIVATE ${UTF8PROC_INCLUDE_DIR})
