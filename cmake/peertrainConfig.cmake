# find_package(peertrain) gives peertrain::peertrain, the shared library, and peertrain::launch.
# COMPONENTS static adds peertrain::static, which needs the development files of all that it uses.

include(CMakeFindDependencyMacro)

foreach(_peertrain_component IN LISTS peertrain_FIND_COMPONENTS)
  if(NOT _peertrain_component STREQUAL "static" AND peertrain_FIND_REQUIRED_${_peertrain_component})
    set(peertrain_FOUND FALSE)
    set(peertrain_NOT_FOUND_MESSAGE
        "peertrain has no component '${_peertrain_component}', only 'static'.")
    return()
  endif()
endforeach()

# Where /lib is a link to /usr/lib, the prefix is right only when seen from the real folder.
get_filename_component(_peertrain_folder "${CMAKE_CURRENT_LIST_DIR}" REALPATH)

find_dependency(absl CONFIG)
find_dependency(Eigen3 CONFIG)
include("${_peertrain_folder}/peertrainTargets.cmake")

if("static" IN_LIST peertrain_FIND_COMPONENTS)
  # gRPC's own package looks for C libraries.
  enable_language(C)
  find_dependency(Threads)
  # Debian's Protobuf has no CMake package; newer ones work only through theirs.
  find_package(Protobuf CONFIG QUIET)
  if(NOT Protobuf_FOUND)
    find_dependency(Protobuf MODULE)
  endif()
  find_dependency(gRPC CONFIG)
  find_dependency(hwy CONFIG)
  find_dependency(ZLIB)
  find_dependency(OpenSSL COMPONENTS Crypto)
  include("${_peertrain_folder}/peertrainStaticTargets.cmake")
  set(peertrain_static_FOUND TRUE)
endif()
