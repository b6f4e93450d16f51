# peertrain_fuzzer(NAME [SOURCES pattern...] [LINK target...])
# A libFuzzer program of NAME.cc and those files of lib/ that it needs. scripts/fuzz.sh builds and
# runs them all; any other build only tells clang-tidy how they are compiled.
add_custom_target(fuzzers)
function(peertrain_fuzzer name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  if(PEERTRAIN_SANITIZE MATCHES fuzzer-no-link)
    set(sources)
    if(ARG_SOURCES)
      list(TRANSFORM ARG_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/lib/)
      file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
    endif()
    add_executable(${name} EXCLUDE_FROM_ALL ${name}.cc ${sources})
    peertrain_unify(${name})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers ${name})
  else()
    add_library(${name} OBJECT EXCLUDE_FROM_ALL ${name}.cc)
  endif()
  target_include_directories(${name} PRIVATE .. ${PROJECT_SOURCE_DIR}/lib/include)
  target_link_libraries(${name} PRIVATE peertrain_internal ${ARG_LINK})
endfunction()

# The peers' messages without gRPC's half of peertrain_proto, which is slow to compile.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/peertrain/v1/peer.pb)
set(protos ${PROJECT_SOURCE_DIR}/proto)
add_custom_command(
  OUTPUT ${generated}.cc ${generated}.h
  COMMAND protobuf::protoc -I ${protos} --cpp_out ${CMAKE_CURRENT_BINARY_DIR}
          ${protos}/peertrain/v1/peer.proto
  DEPENDS ${protos}/peertrain/v1/peer.proto
  VERBATIM)
add_library(peer_messages STATIC EXCLUDE_FROM_ALL ${generated}.cc)
target_compile_options(peer_messages PRIVATE -w)
target_include_directories(peer_messages SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(peer_messages PUBLIC protobuf::libprotobuf)

peertrain_fuzzer(wire_fuzzer
  SOURCES transport/frame.cc transport/peer_wire.cc protocol/*.cc model/*.cc optim/*.cc
          device/cpu/*.cc device/square_sum.cc
  LINK peer_messages hwy::hwy)

peertrain_fuzzer(checkpoint_fuzzer
  SOURCES checkpoint/checkpoint_file.cc checkpoint/checkpoint_header.cc
  LINK ZLIB::ZLIB)

if(PEERTRAIN_BUILD_TRAINER)
  peertrain_fuzzer(vectors_fuzzer LINK trainer_vectors trainer_text trainer_io ZLIB::ZLIB)
  foreach(format columns conllu csv docbin json spacy2_json text)
    peertrain_fuzzer(${format}_fuzzer LINK trainer_formats)
  endforeach()
  target_compile_definitions(docbin_fuzzer PRIVATE PEERTRAIN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endif()
