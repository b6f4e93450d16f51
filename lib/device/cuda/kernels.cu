#include <cmath>

#include "base/cuda/threads.cuh"
#include "device/cuda/kernels.h"

namespace peertrain::cuda {
namespace {

// The elements of a task that this thread takes: from `first` on, kBlockThreads apart.
template <typename Task>
struct Share {
  Task task;
  int64_t first;
  int64_t end;
};

template <typename Task>
__device__ Share<Task> FindShare(Tasks<Task> tasks) {
  const int64_t tile = blockIdx.x;
  int low = 0;
  for (int high = tasks.count; high - low > 1;) {
    const int middle = low + (high - low) / 2;
    if (tasks.list[middle].first_tile <= tile) {
      low = middle;
    } else {
      high = middle;
    }
  }
  const Task task = tasks.list[low];
  const int64_t start = (tile - task.first_tile) * kTileFloats;
  return {task, start + threadIdx.x,
          task.size - start < kTileFloats ? task.size : start + kTileFloats};
}

// Where the region has the element that is number `i` when packed.
__device__ float* Locate(const RegionTask& region, int64_t i) {
  if (region.rows == nullptr) return region.data + i;
  return region.data + region.rows[i / region.cols] * region.cols + i % region.cols;
}

__global__ void GatherKernel(Tasks<RegionTask> regions) {
  const auto [region, first, end] = FindShare(regions);
  for (int64_t i = first; i < end; i += kBlockThreads) region.packed[i] = *Locate(region, i);
}

__global__ void ScatterKernel(Tasks<RegionTask> regions) {
  const auto [region, first, end] = FindShare(regions);
  for (int64_t i = first; i < end; i += kBlockThreads) *Locate(region, i) = region.packed[i];
}

__global__ void PackAndMeasureKernel(Tasks<RegionTask> regions, float* tile_sums) {
  constexpr int kWarps = kBlockThreads / kWarp;
  __shared__ float warp_sums[kWarps];
  const auto [region, first, end] = FindShare(regions);
  float sum = 0;
  for (int64_t i = first; i < end; i += kBlockThreads) {
    const float value = *Locate(region, i);
    if (region.rows != nullptr) region.packed[i] = value;
    sum = fmaf(value, value, sum);
  }
  sum = WarpSum(sum);
  if (Lane() == 0) warp_sums[threadIdx.x / kWarp] = sum;
  __syncthreads();
  if (threadIdx.x != 0) return;
  float total = 0;
  for (const float warp_sum : warp_sums) total += warp_sum;
  tile_sums[blockIdx.x] = total;
}

// The addend's value for element `i` of its chunk, or null if it lacks that row.
__device__ const float* Find(const AddendTask& addend, int64_t cols, int64_t i) {
  if (addend.row_count == 0) return addend.values + i;
  const int64_t row = i / cols;
  int64_t low = 0;
  for (int64_t high = addend.row_count; high - low > 1;) {
    const int64_t middle = (low + high) / 2;
    if (addend.rows[middle] <= row) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return addend.rows[low] == row ? addend.values + low * cols + (i - row * cols) : nullptr;
}

// One rounding for each addend, so a sum that was stored on the way has the same bits.
__device__ float SumAt(const ChunkTask& chunk, int64_t i) {
  float sum = chunk.sum != nullptr ? chunk.sum[i] : 0.0f;
  for (int64_t index = 0; index < chunk.addend_count; ++index) {
    const AddendTask addend = chunk.addends[index];
    if (const float* value = Find(addend, chunk.cols, i)) sum = fmaf(addend.scale, *value, sum);
  }
  return sum;
}

__global__ void AccumulateKernel(Tasks<ChunkTask> chunks) {
  const auto [chunk, first, end] = FindShare(chunks);
  for (int64_t i = first; i < end; i += kBlockThreads) chunk.sum[i] = SumAt(chunk, i);
}

__global__ void StepKernel(Tasks<ChunkTask> chunks, StepScalars step, bool is_adam,
                           AdamScalars adam) {
  const auto [chunk, first, end] = FindShare(chunks);
  for (int64_t i = first; i < end; i += kBlockThreads) {
    const float w = chunk.values[i];
    const float g = fmaf(step.l2, w, step.gradient_scale * SumAt(chunk, i));
    float direction = g;
    if (is_adam) {
      const float mean = fmaf(adam.beta1, chunk.state[i], adam.gain1 * g);
      const float variance = fmaf(adam.beta2, chunk.state[chunk.size + i], adam.gain2 * (g * g));
      chunk.state[i] = mean;
      chunk.state[chunk.size + i] = variance;
      direction = mean / (sqrtf(variance) + adam.epsilon);
    }
    chunk.values[i] = fmaf(-step.rate, direction, w) * step.keep;
    if (chunk.sum != nullptr) chunk.sum[i] = 0;
  }
}

template <typename Task>
Grid BlockForEachTile(Tasks<Task> tasks) {
  return {static_cast<unsigned>(tasks.tiles), kBlockThreads};
}

template <typename... Params>
cudaError_t Load(void (*kernel)(Params...)) {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, kernel);
}

}  // namespace

cudaError_t Gather(Tasks<RegionTask> regions, cudaStream_t stream) {
  return Launch(GatherKernel, BlockForEachTile(regions), stream, regions);
}

cudaError_t Scatter(Tasks<RegionTask> regions, cudaStream_t stream) {
  return Launch(ScatterKernel, BlockForEachTile(regions), stream, regions);
}

cudaError_t PackAndMeasure(Tasks<RegionTask> regions, float* tile_sums, cudaStream_t stream) {
  return Launch(PackAndMeasureKernel, BlockForEachTile(regions), stream, regions, tile_sums);
}

cudaError_t Accumulate(Tasks<ChunkTask> chunks, cudaStream_t stream) {
  return Launch(AccumulateKernel, BlockForEachTile(chunks), stream, chunks);
}

cudaError_t Step(Tasks<ChunkTask> chunks, const StepRule& rule, cudaStream_t stream) {
  return Launch(StepKernel, BlockForEachTile(chunks), stream, chunks, rule.common,
                rule.adam.has_value(), rule.adam.value_or(AdamScalars{}));
}

cudaError_t LoadKernels() {
  for (const cudaError_t status :
       {Load(GatherKernel), Load(ScatterKernel), Load(PackAndMeasureKernel), Load(AccumulateKernel),
        Load(StepKernel)}) {
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

}  // namespace peertrain::cuda
