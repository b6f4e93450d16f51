// The library's kernels. Each does a list of tasks in one launch: a task is cut into tiles, and a
// block takes one tile. All pointers are the device's.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "device/device.h"

namespace peertrain::cuda {

inline constexpr int64_t kTileFloats = 2048;
inline int64_t TilesOf(int64_t floats) { return (floats + kTileFloats - 1) / kTileFloats; }

// No task is empty, and each one's first_tile is the number of tiles before it.
template <typename Task>
struct Tasks {
  const Task* list = nullptr;
  int count = 0;
  int64_t tiles = 0;
};

// A Region, and the place of its floats side by side.
struct RegionTask {
  int64_t first_tile = 0;
  int64_t size = 0;
  float* data = nullptr;
  // Null for a run.
  const uint32_t* rows = nullptr;
  int64_t cols = 0;
  float* packed = nullptr;
};

struct AddendTask {
  const float* values = nullptr;
  const uint32_t* rows = nullptr;
  // 0 for the whole chunk.
  int64_t row_count = 0;
  float scale = 0;
};

// A ChunkWork.
struct ChunkTask {
  int64_t first_tile = 0;
  int64_t size = 0;
  int64_t cols = 0;
  const AddendTask* addends = nullptr;
  int64_t addend_count = 0;
  float* sum = nullptr;
  float* state = nullptr;
  float* values = nullptr;
};

// From the regions to `packed`, and back.
cudaError_t Gather(Tasks<RegionTask> regions, cudaStream_t stream);
cudaError_t Scatter(Tasks<RegionTask> regions, cudaStream_t stream);

// Gathers the regions that have rows, and writes every tile's sum of squares.
cudaError_t PackAndMeasure(Tasks<RegionTask> regions, float* tile_sums, cudaStream_t stream);

cudaError_t Accumulate(Tasks<ChunkTask> chunks, cudaStream_t stream);
cudaError_t Step(Tasks<ChunkTask> chunks, const StepRule& rule, cudaStream_t stream);

// Loads the kernels now, not at their first launch. Fails if none was built for the current GPU.
cudaError_t LoadKernels();

}  // namespace peertrain::cuda
