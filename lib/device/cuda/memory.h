#pragma once

#include <cstdint>
#include <optional>

#include "device/cuda/gpu_state.h"
#include "device/device.h"

namespace peertrain::cuda {

// A job's device memory. The reserve is one allocation, so a job gets all of it or none, even on a
// GPU that it shares. Pieces of it are handed out once and never come back. Not thread-safe.
class Memory {
 public:
  explicit Memory(GpuState& state) : state_(state), zeroing_(state.errors) {}

  std::optional<Shortfall> Reserve(int64_t floats);
  // As Device::Allocate. Any stream may use it at once.
  DeviceFloats Allocate(int64_t floats);

 private:
  DeviceFloats ZeroAndOwn(void* memory, size_t bytes);

  GpuState& state_;
  Stream zeroing_;
  DeviceFloats reserve_;
  int64_t reserved_ = 0;
  int64_t used_ = 0;
};

}  // namespace peertrain::cuda
