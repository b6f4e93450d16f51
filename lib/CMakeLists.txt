# Lets the library's own parts, the server and the tests include "protocol/..." and the like.
add_library(peertrain_internal INTERFACE)
target_include_directories(peertrain_internal INTERFACE .)
target_link_libraries(peertrain_internal INTERFACE peertrain_base)
set(internal $<BUILD_INTERFACE:peertrain_internal>)

# Models, devices and optimizers: no gRPC.
peertrain_library(peertrain_core FOLDERS model device device/cpu optim
  PUBLIC absl::status absl::statusor
  PRIVATE ${internal} hwy::hwy absl::strings absl::str_format)
target_include_directories(peertrain_core PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(peertrain_core PUBLIC cxx_std_20)
peertrain_finds_modules(peertrain_core)

peertrain_cuda_module(peertrain_cuda FOLDER device/cuda INCLUDE . include)

peertrain_library(peertrain_protocol FOLDERS protocol PUBLIC peertrain_core PRIVATE ${internal})
peertrain_library(peertrain_transport FOLDERS transport
  PUBLIC peertrain_protocol
  PRIVATE ${internal} peertrain_proto absl::synchronization Threads::Threads)
peertrain_library(peertrain FOLDERS actor
  PUBLIC peertrain_core Eigen3::Eigen
  PRIVATE ${internal} peertrain_transport OpenSSL::Crypto)
add_library(peertrain::peertrain ALIAS peertrain)

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/peertrain)
install(TARGETS peertrain peertrain_core peertrain_protocol peertrain_transport peertrain_proto
        EXPORT peertrainTargets)
install(DIRECTORY include/peertrain TYPE INCLUDE)
install(EXPORT peertrainTargets NAMESPACE peertrain:: DESTINATION ${package_dir})
write_basic_package_version_file(peertrainConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_SOURCE_DIR}/cmake/peertrainConfig.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/peertrainConfigVersion.cmake
        DESTINATION ${package_dir})
