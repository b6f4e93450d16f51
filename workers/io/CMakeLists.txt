# Its CMake package changes name between versions, and it is only headers.
find_path(MSGPACK_INCLUDE_DIR msgpack.hpp REQUIRED)

peertrain_library(trainer_io FOLDERS . PUBLIC trainer_schema PRIVATE ZLIB::ZLIB Threads::Threads)
target_include_directories(trainer_io SYSTEM PRIVATE ${MSGPACK_INCLUDE_DIR})
target_compile_definitions(trainer_io PRIVATE MSGPACK_NO_BOOST)
