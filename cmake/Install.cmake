# What `cmake --install` and CPack deliver. No installed file names the prefix, so it can be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS peertrain_shared peertrain-launch EXPORT peertrainTargets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
# Apart, since only this target needs the development files of gRPC and the rest.
install(TARGETS peertrain_static EXPORT peertrainStaticTargets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS peertrain-server)
if(PEERTRAIN_BUILD_TRAINER)
  install(TARGETS peertrain_cli)
endif()
get_property(modules GLOBAL PROPERTY PEERTRAIN_CUDA_MODULES)
if(modules)
  install(TARGETS ${modules} DESTINATION lib/peertrain)
endif()
install(DIRECTORY lib/include/peertrain TYPE INCLUDE)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(FILES NOTICE.md TYPE DOC)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/peertrain)
install(EXPORT peertrainTargets NAMESPACE peertrain:: DESTINATION ${package_dir})
install(EXPORT peertrainStaticTargets NAMESPACE peertrain:: DESTINATION ${package_dir})
write_basic_package_version_file(peertrainConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/peertrainConfig.cmake ${PROJECT_BINARY_DIR}/peertrainConfigVersion.cmake
        DESTINATION ${package_dir})

include(${CMAKE_CURRENT_LIST_DIR}/PkgConfigFile.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(${CMAKE_CURRENT_LIST_DIR}/Deb.cmake)
endif()
