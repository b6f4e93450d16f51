// The system's gRPC is built without TSan, which therefore cannot see its locks. These functions
// stand in front of gRPC's and tell TSan only what gRPC promises: an operation starts before it
// completes, and a slice is made before it is destroyed. What gRPC does meanwhile is not checked.

#include <dlfcn.h>
#include <grpc/grpc.h>
#include <grpc/slice.h>

#include <memory>

extern "C" {
void AnnotateHappensBefore(const char* file, int line, const void* address);
void AnnotateHappensAfter(const char* file, int line, const void* address);
void AnnotateIgnoreWritesBegin(const char* file, int line);
void AnnotateIgnoreWritesEnd(const char* file, int line);
}

namespace {

// gRPC calls the program's own instrumented copies of the templates that they share.
template <auto kOwn, typename... Arguments>
auto CallGrpc(const char* name, Arguments... arguments) {
  static const auto kReal = reinterpret_cast<decltype(kOwn)>(dlsym(RTLD_NEXT, name));
  // For TSan this covers reads too.
  AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  const auto result = kReal(arguments...);
  AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
  return result;
}

void Start(const void* tag) { AnnotateHappensBefore(__FILE__, __LINE__, tag); }

grpc_event Complete(grpc_event event) {
  if (event.type == GRPC_OP_COMPLETE) AnnotateHappensAfter(__FILE__, __LINE__, event.tag);
  return event;
}

struct SliceOwner {
  void (*destroy)(void*);
  void* user_data;
};

void DestroySlice(void* owner) {
  AnnotateHappensAfter(__FILE__, __LINE__, owner);
  const std::unique_ptr<SliceOwner> own(static_cast<SliceOwner*>(owner));
  own->destroy(own->user_data);
}

}  // namespace

grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t nops, void* tag,
                                      void* reserved) {
  Start(tag);
  return CallGrpc<grpc_call_start_batch>(__func__, call, ops, nops, tag, reserved);
}

grpc_call_error grpc_server_request_call(grpc_server* server, grpc_call** call,
                                         grpc_call_details* details,
                                         grpc_metadata_array* request_metadata,
                                         grpc_completion_queue* cq_bound_to_call,
                                         grpc_completion_queue* cq_for_notification,
                                         void* tag_new) {
  Start(tag_new);
  return CallGrpc<grpc_server_request_call>(__func__, server, call, details, request_metadata,
                                            cq_bound_to_call, cq_for_notification, tag_new);
}

grpc_call_error grpc_server_request_registered_call(grpc_server* server, void* registered_method,
                                                    grpc_call** call, gpr_timespec* deadline,
                                                    grpc_metadata_array* request_metadata,
                                                    grpc_byte_buffer** optional_payload,
                                                    grpc_completion_queue* cq_bound_to_call,
                                                    grpc_completion_queue* cq_for_notification,
                                                    void* tag_new) {
  Start(tag_new);
  return CallGrpc<grpc_server_request_registered_call>(
      __func__, server, registered_method, call, deadline, request_metadata, optional_payload,
      cq_bound_to_call, cq_for_notification, tag_new);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* cq, gpr_timespec deadline,
                                      void* reserved) {
  return Complete(CallGrpc<grpc_completion_queue_next>(__func__, cq, deadline, reserved));
}

grpc_event grpc_completion_queue_pluck(grpc_completion_queue* cq, void* tag, gpr_timespec deadline,
                                       void* reserved) {
  return Complete(CallGrpc<grpc_completion_queue_pluck>(__func__, cq, tag, deadline, reserved));
}

grpc_slice grpc_slice_new_with_user_data(void* p, size_t len, void (*destroy)(void*),
                                         void* user_data) {
  auto* owner = new SliceOwner{destroy, user_data};
  Start(owner);
  return CallGrpc<grpc_slice_new_with_user_data>(__func__, p, len, DestroySlice, owner);
}
