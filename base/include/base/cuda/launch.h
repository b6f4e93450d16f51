#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace peertrain::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xffffffff;
inline constexpr int kBlockThreads = 256;

struct Grid {
  dim3 blocks;
  dim3 threads;
};

inline Grid ThreadForEach(int64_t count) {
  return {static_cast<unsigned>((count + kBlockThreads - 1) / kBlockThreads), kBlockThreads};
}
inline Grid WarpForEach(int64_t count) { return ThreadForEach(count * kWarp); }

// Starts every kernel. It is plain C++, so the same sources also compile for the tests' emulator.
// An empty grid, which CUDA refuses, does nothing.
template <typename... Params, typename... Args>
[[nodiscard]] cudaError_t Launch(void (*kernel)(Params...), Grid grid, cudaStream_t stream,
                                 const Args&... args) {
  if (grid.blocks.x == 0 || grid.blocks.y == 0 || grid.blocks.z == 0) return cudaSuccess;
  cudaLaunchConfig_t config{};
  config.gridDim = grid.blocks;
  config.blockDim = grid.threads;
  config.stream = stream;
  return cudaLaunchKernelEx(&config, kernel, args...);
}

}  // namespace peertrain::cuda
