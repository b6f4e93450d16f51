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

// A Region, and the place of its floats side by side, or of their encoding.
struct RegionTask {
  int64_t first_tile = 0;
  int64_t size = 0;
  float* data = nullptr;
  // Null for a run.
  const uint32_t* rows = nullptr;
  int64_t cols = 0;
  float* packed = nullptr;
  float* residual = nullptr;
  Encoding encoding = Encoding::kFloat32;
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
  // The floats that it touches: those of its rows, or all if `rows` is null.
  int64_t size = 0;
  const uint32_t* rows = nullptr;
  int64_t cols = 0;
  const AddendTask* addends = nullptr;
  int64_t addend_count = 0;
  float* sum = nullptr;
  float* state = nullptr;
  int64_t state_stride = 0;
  float* values = nullptr;
  float* average = nullptr;
  // Where Evaluate puts `size` floats.
  float* evaluated = nullptr;
};

// From the regions to their encoding in `packed`, and back.
cudaError_t Encode(Tasks<RegionTask> regions, cudaStream_t stream);
cudaError_t Decode(Tasks<RegionTask> regions, cudaStream_t stream);
// As Device::Gather.
cudaError_t Gather(Tasks<RegionTask> regions, cudaStream_t stream);
// Packs and rounds as Device::PushGradient does, and writes every tile's sum of squares.
cudaError_t PackAndMeasure(Tasks<RegionTask> regions, float* tile_sums, cudaStream_t stream);
// to += scale·from
cudaError_t Add(float scale, const float* from, int64_t count, float* to, cudaStream_t stream);

// evaluated = scale·(sum + Σ scale·addend)
cudaError_t Evaluate(Tasks<ChunkTask> chunks, float scale, cudaStream_t stream);
// Adds the squares of the same to `total`.
cudaError_t Measure(Tasks<ChunkTask> chunks, float scale, SquareSum* total, cudaStream_t stream);
// For the built-in rules.
cudaError_t Step(Tasks<ChunkTask> chunks, const StepRule& rule, cudaStream_t stream);
// What Step does besides: zeroes the sums and moves the averages.
cudaError_t FinishCustomStep(Tasks<ChunkTask> chunks, float average_gain, cudaStream_t stream);

// Load the kernels now, not at their first launch. They fail if none was built for the current GPU.
cudaError_t LoadRegionKernels();
cudaError_t LoadChunkKernels();

}  // namespace peertrain::cuda
