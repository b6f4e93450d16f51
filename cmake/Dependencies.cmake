# What libpeertrain and the launcher need. workers/ and tests/ find their own additions.

find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
# Debian's Protobuf has no CMake package; newer ones work only through theirs.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(Eigen3 CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
