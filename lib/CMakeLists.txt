# Lets the library's own parts, the server and the tests include "protocol/..." and the like.
add_library(peertrain_internal INTERFACE)
target_include_directories(peertrain_internal INTERFACE .)
target_link_libraries(peertrain_internal INTERFACE peertrain_base)

# The layers, from the bottom up. The project's own programs and tests link these.

# Models, devices and optimizers: no gRPC.
peertrain_library(peertrain_core FOLDERS model device device/cpu optim
  PUBLIC absl::status absl::statusor
  PRIVATE peertrain_internal hwy::hwy)
target_include_directories(peertrain_core PUBLIC include)
target_compile_features(peertrain_core PUBLIC cxx_std_20)
peertrain_finds_modules(peertrain_core)

peertrain_cuda_module(peertrain_cuda FOLDER device/cuda INCLUDE . include)

peertrain_library(peertrain_protocol FOLDERS protocol
  PUBLIC peertrain_core
  PRIVATE peertrain_internal)
peertrain_library(peertrain_transport FOLDERS transport
  PUBLIC peertrain_protocol
  PRIVATE peertrain_internal peertrain_proto absl::synchronization OpenSSL::Crypto Threads::Threads)
# The launcher and peertrain-server run it, and so does rank 0 where there is neither.
peertrain_library(peertrain_coordinator FOLDERS coordinator
  PUBLIC peertrain_internal
  PRIVATE peertrain_transport peertrain_proto Threads::Threads)
peertrain_library(peertrain FOLDERS actor checkpoint placement
  PUBLIC peertrain_core Eigen3::Eigen
  PRIVATE peertrain_internal peertrain_coordinator peertrain_transport protobuf::libprotobuf
          hwy::hwy OpenSSL::Crypto ZLIB::ZLIB)
set_target_properties(peertrain PROPERTIES OUTPUT_NAME peertrain_actor)
if(PEERTRAIN_SANITIZE MATCHES thread)
  # With this macro, Protobuf's headers lay a map out otherwise than its library does.
  set_source_files_properties(checkpoint/safetensors_header.cc PROPERTIES
                              COMPILE_OPTIONS -U__SANITIZE_THREAD__ SKIP_UNITY_BUILD_INCLUSION ON)
endif()

# What users link: libpeertrain.so and libpeertrain.a, both of the layers' objects.

set(layers peertrain peertrain_coordinator peertrain_transport peertrain_proto peertrain_protocol
    peertrain_core)
set_target_properties(${layers} PROPERTIES
                      CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
list(TRANSFORM layers REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE objects)

add_library(peertrain_shared SHARED ${objects})
add_library(peertrain_static STATIC ${objects})
foreach(library peertrain_shared peertrain_static)
  target_include_directories(${library} INTERFACE
                             $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  target_compile_features(${library} INTERFACE cxx_std_20)
  target_link_libraries(${library}
    PUBLIC absl::status absl::statusor Eigen3::Eigen
    PRIVATE absl::strings absl::str_format absl::synchronization gRPC::grpc++ protobuf::libprotobuf
            hwy::hwy OpenSSL::Crypto ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME peertrain LINKER_LANGUAGE CXX)
  # A project that adds this one with EXCLUDE_FROM_ALL builds only what its programs need.
  if(TARGET peertrain_cuda AND NOT PROJECT_IS_TOP_LEVEL)
    add_dependencies(${library} peertrain_cuda)
  endif()
endforeach()

add_library(peertrain::peertrain ALIAS peertrain_shared)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(peertrain_shared PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed)
# Clang leaves a sanitizer's runtime to the program, so an enclosing project's flags may need that.
if(PROJECT_IS_TOP_LEVEL AND NOT PEERTRAIN_SANITIZE)
  target_link_options(peertrain_shared PRIVATE LINKER:--no-undefined)
endif()
# Before 1.0, a minor version may change the ABI. The library finds the modules from its own folder.
set_target_properties(peertrain_shared PROPERTIES EXPORT_NAME peertrain LINK_DEPENDS ${exports}
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_library(peertrain::static ALIAS peertrain_static)
set_target_properties(peertrain_static PROPERTIES EXPORT_NAME static)
peertrain_finds_modules(peertrain_static)
