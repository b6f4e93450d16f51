# Settings for CPack: one .deb of all that is installed, under /usr.

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The peertrain authors" CACHE STRING "The .deb's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION "The shared and static libraries, their headers, the CMake and
pkg-config packages, and the programs that launch and run a job.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# What the public headers include. DebDepends.cmake adds the shared libraries.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libabsl-dev, libeigen3-dev")
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/DebDepends.cmake)
# For the static library.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
    "libgrpc++-dev, protobuf-compiler-grpc, libprotobuf-dev, libhwy-dev, libssl-dev, zlib1g-dev")
include(CPack)
