# Lets the library's own parts, the server and the tests include "protocol/..." and the like.
add_library(peertrain_internal INTERFACE)
target_include_directories(peertrain_internal INTERFACE .)
target_link_libraries(peertrain_internal INTERFACE peertrain_base)
set(internal $<BUILD_INTERFACE:peertrain_internal>)

# Models, devices and optimizers: no gRPC.
peertrain_library(peertrain_core FOLDERS model device/cpu optim
  PUBLIC absl::status absl::statusor
  PRIVATE ${internal} hwy::hwy absl::strings absl::str_format)
get_target_property(core_type peertrain_core TYPE)
if(core_type STREQUAL "INTERFACE_LIBRARY")
  target_include_directories(peertrain_core INTERFACE include)
else()
  target_include_directories(peertrain_core PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endif()

peertrain_library(peertrain_protocol FOLDERS protocol PUBLIC peertrain_core PRIVATE ${internal})
peertrain_library(peertrain_transport FOLDERS transport
  PUBLIC peertrain_protocol
  PRIVATE ${internal} peertrain_proto Threads::Threads)
peertrain_library(peertrain FOLDERS actor
  PUBLIC peertrain_core Eigen3::Eigen
  PRIVATE ${internal} peertrain_transport OpenSSL::Crypto)
add_library(peertrain::peertrain ALIAS peertrain)
