#pragma once

#include <cstdint>

#include "device/cuda/memory.h"

namespace peertrain::cuda {

// Device::Copy and Device::Add, in the user's stream. They wait for it only if a buffer is not in
// this GPU's memory. Calls require OnGpu. Not thread-safe.
class UserBuffers {
 public:
  UserBuffers(GpuState& state, Memory& memory, cudaStream_t work)
      : state_(state), memory_(memory), work_(work) {}

  void Copy(const float* from, int64_t count, float* to);
  void Add(float scale, const float* from, int64_t count, float* to);

 private:
  bool IsOnThisGpu(const float* values);
  void StartCopy(const float* from, int64_t count, float* to);
  void Wait();

  GpuState& state_;
  Memory& memory_;
  cudaStream_t work_;
  // For what is added from the host. Allocated at its first use, since most jobs have none.
  DeviceFloats staging_;
};

}  // namespace peertrain::cuda
