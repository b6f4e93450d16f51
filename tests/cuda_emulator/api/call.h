// What all of the emulated functions share: one lock, the current device, errors and counts.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <map>
#include <memory>
#include <utility>

#include "cuda_emulator/core/fault.h"
#include "cuda_emulator/counts.h"

namespace peertrain::emulator {

// Whether a call gives the thread's current device a context, as nearly all do.
enum class Context { kNeeded, kNotNeeded };

// Runs `body` under the lock if there is a usable driver, and keeps a failure for cudaGetLastError.
cudaError_t Call(const char* function, const std::function<cudaError_t()>& body,
                 Context context = Context::kNeeded);

cudaError_t& last_error();

// The rest is for the body of a Call.
const char* current_function();
int& current_device();
void OpenContext(int device);
Counts& counts();

// Faults unless `device`, which `what` belongs to, is the current one.
void CheckDevice(const char* what, int device);

// The live objects behind one kind of handle. No handle is given out twice.
template <typename Handle, typename Object>
class Handles {
 public:
  explicit Handles(const char* what) : what_(what) {}

  // Of the current device.
  Handle Add(Object object) {
    last_ += 16;
    const auto handle = reinterpret_cast<Handle>(last_);  // NOLINT(performance-no-int-to-ptr)
    objects_.emplace(handle, Entry{current_device(), std::move(object)});
    return handle;
  }

  // Real CUDA may crash on a handle that is stale, or quietly open a context for a foreign one.
  Object& operator[](Handle handle) {
    CheckDevice(what_, DeviceOf(handle));
    return objects_.at(handle).object;
  }

  int DeviceOf(Handle handle) const {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) {
      Fault(current_function(), " was given ", what_, " that was destroyed or never created");
    }
    return found->second.device;
  }

  cudaError_t Destroy(Handle handle) {
    if (handle == nullptr) return cudaErrorInvalidResourceHandle;
    (*this)[handle];
    objects_.erase(handle);
    return cudaSuccess;
  }

 private:
  struct Entry {
    int device;
    Object object;
  };

  const char* what_;
  uintptr_t last_ = 0x1000;
  std::map<Handle, Entry> objects_;
};

}  // namespace peertrain::emulator

#define EMULATOR_TRY(call)                                                       \
  do {                                                                           \
    if (const cudaError_t status = (call); status != cudaSuccess) return status; \
  } while (false)
