// What kernels know of their place in a grid from launch.h, and sums across a warp.
#pragma once

#include <cstdint>

#include "base/cuda/launch.h"

namespace peertrain::cuda {

__device__ inline int64_t ThreadIndex() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t WarpIndex() { return ThreadIndex() / kWarp; }
__device__ inline int Lane() { return static_cast<int>(threadIdx.x % kWarp); }

// All 32 lanes must call it, and all get the same bits.
template <typename T>
__device__ T WarpSum(T value) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

}  // namespace peertrain::cuda
