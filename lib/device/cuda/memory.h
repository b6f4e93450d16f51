#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "device/cuda/gpu_state.h"
#include "device/device.h"

namespace peertrain::cuda {

// A job's device memory. The reserve is one allocation, so a job gets all of it or none, even on a
// GPU that it shares. Pieces of it are handed out once and never come back. Thread-safe.
class Memory {
 public:
  // Nothing is freed until the `users` have done what they were given. They must outlive this.
  Memory(GpuState& state, std::vector<cudaStream_t> users)
      : state_(state), users_(std::move(users)), zeroing_(state.errors) {}

  std::optional<Shortfall> Reserve(int64_t floats);
  // As Device::Allocate. Any stream may use it at once.
  DeviceFloats Allocate(int64_t floats);

 private:
  DeviceFloats ZeroAndOwn(void* memory, size_t bytes);
  void Free(float* values);

  GpuState& state_;
  const std::vector<cudaStream_t> users_;
  Stream zeroing_;
  DeviceFloats reserve_;
  int64_t reserved_ = 0;
  std::mutex mutex_;
  // Guarded by mutex_.
  int64_t used_ = 0;
};

}  // namespace peertrain::cuda
