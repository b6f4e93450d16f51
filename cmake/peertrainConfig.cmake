include(CMakeFindDependencyMacro)

# gRPC's own package looks for C libraries.
enable_language(C)
find_dependency(Threads)
find_dependency(absl CONFIG)
# Debian's Protobuf has no CMake package; newer ones work only through theirs.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_dependency(Protobuf MODULE)
endif()
find_dependency(gRPC CONFIG)
find_dependency(hwy CONFIG)
find_dependency(OpenSSL COMPONENTS Crypto)
find_dependency(Eigen3 CONFIG)

include(${CMAKE_CURRENT_LIST_DIR}/peertrainTargets.cmake)
