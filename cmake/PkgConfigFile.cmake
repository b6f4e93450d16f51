# Writes and installs peertrain.pc.

# pkg-config demands the packages of Requires.private even from users of the shared library, so
# their flags are written out instead, where they can be found.
set(private_packages grpc++ protobuf libhwy zlib libcrypto absl_strings absl_str_format
    absl_synchronization)
find_package(PkgConfig QUIET)
execute_process(COMMAND "${PKG_CONFIG_EXECUTABLE}" --static --libs ${private_packages}
                RESULT_VARIABLE not_found OUTPUT_VARIABLE pc_private_libs
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
set(pc_private_requires "")
if(not_found)
  list(JOIN private_packages " " pc_private_requires)
endif()
if(PEERTRAIN_HAVE_CUDA)
  string(APPEND pc_private_libs " -Wl,-rpath,\${prefix}/lib/peertrain")
endif()

cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
           OUTPUT_VARIABLE pc_prefix)
string(REGEX REPLACE "/$" "" pc_prefix ${pc_prefix})
cmake_path(APPEND pc_libdir "\${prefix}" ${CMAKE_INSTALL_LIBDIR})
cmake_path(APPEND pc_includedir "\${prefix}" ${CMAKE_INSTALL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/peertrain.pc.in peertrain.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/peertrain.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
