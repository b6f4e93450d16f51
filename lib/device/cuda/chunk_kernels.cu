// An owner's kernels: sums of gradients, their norm, and the optimizers' steps.

#include <cmath>

#include "device/cuda/share.cuh"

namespace peertrain::cuda {
namespace {

// The addend's value at offset `at` of its chunk, or null if it lacks that row.
__device__ const float* Find(const AddendTask& addend, int64_t cols, int64_t at) {
  if (addend.row_count == 0) return addend.values + at;
  const int64_t row = at / cols;
  int64_t low = 0;
  for (int64_t high = addend.row_count; high - low > 1;) {
    const int64_t middle = (low + high) / 2;
    if (addend.rows[middle] <= row) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return addend.rows[low] == row ? addend.values + low * cols + (at - row * cols) : nullptr;
}

// One rounding for each addend, so a sum that was stored on the way has the same bits.
__device__ float SumAt(const ChunkTask& chunk, int64_t at) {
  float sum = chunk.sum != nullptr ? chunk.sum[at] : 0.0f;
  for (int64_t index = 0; index < chunk.addend_count; ++index) {
    const AddendTask addend = chunk.addends[index];
    if (const float* value = Find(addend, chunk.cols, at)) sum = fmaf(addend.scale, *value, sum);
  }
  return sum;
}

__global__ void EvaluateKernel(Tasks<ChunkTask> chunks, float scale) {
  const auto [chunk, first, end] = FindShare(chunks);
  for (int64_t i = first; i < end; i += kBlockThreads) {
    chunk.evaluated[i] = scale * SumAt(chunk, OffsetOf(chunk, i));
  }
}

// The type that atomicAdd takes.
using Bin = unsigned long long;

// Integers add up to the same in any order.
__global__ void MeasureKernel(Tasks<ChunkTask> chunks, float scale, Bin* bins) {
  static_assert(sizeof(SquareSum) == kBlockThreads * sizeof(Bin));
  __shared__ Bin tile_bins[kBlockThreads];
  tile_bins[threadIdx.x] = 0;
  __syncthreads();
  const auto [chunk, first, end] = FindShare(chunks);
  for (int64_t i = first; i < end; i += kBlockThreads) {
    const float mean = scale * SumAt(chunk, OffsetOf(chunk, i));
    const uint32_t bits = __float_as_uint(mean * mean);
    const uint32_t exponent = bits >> 23 & 0xff;
    if (exponent != 0) atomicAdd(&tile_bins[exponent], Bin{(bits & 0x7fffff) | 0x800000});
  }
  __syncthreads();
  if (const Bin bin = tile_bins[threadIdx.x]; bin != 0) atomicAdd(&bins[threadIdx.x], bin);
}

// The optimizers' own rules, for the value at offset `at` and its gradient `g`.

__device__ float Direction(SgdScalars sgd, const ChunkTask& chunk, int64_t at, float g) {
  if (sgd.momentum == 0) return g;
  const float velocity = fmaf(sgd.momentum, chunk.state[at], g);
  chunk.state[at] = velocity;
  return sgd.nesterov ? fmaf(sgd.momentum, velocity, g) : velocity;
}

__device__ float Direction(AdamScalars adam, const ChunkTask& chunk, int64_t at, float g) {
  float* variances = chunk.state + chunk.state_stride;
  const float mean = fmaf(adam.beta1, chunk.state[at], adam.gain1 * g);
  const float variance = fmaf(adam.beta2, variances[at], adam.gain2 * (g * g));
  chunk.state[at] = mean;
  variances[at] = variance;
  return mean / (sqrtf(variance) + adam.epsilon);
}

__device__ float Direction(AdagradScalars adagrad, const ChunkTask& chunk, int64_t at, float g) {
  const float squares = fmaf(g, g, chunk.state[at]);
  chunk.state[at] = squares;
  return g / (sqrtf(squares) + adagrad.epsilon);
}

__device__ void FinishStep(const ChunkTask& chunk, int64_t at, float w, float average_gain) {
  if (chunk.sum != nullptr) chunk.sum[at] = 0;
  if (chunk.average == nullptr) return;
  const float average = chunk.average[at];
  chunk.average[at] = fmaf(average_gain, w - average, average);
}

template <typename Scalars>
__global__ void StepKernel(Tasks<ChunkTask> chunks, StepScalars step, Scalars own,
                           float average_gain) {
  const auto [chunk, first, end] = FindShare(chunks);
  for (int64_t i = first; i < end; i += kBlockThreads) {
    const int64_t at = OffsetOf(chunk, i);
    const float w = chunk.values[at];
    const float g = fmaf(step.l2, w, step.gradient_scale * SumAt(chunk, at));
    const float stepped = fmaf(-step.rate, Direction(own, chunk, at, g), w) * step.keep;
    chunk.values[at] = stepped;
    FinishStep(chunk, at, stepped, average_gain);
  }
}

__global__ void FinishCustomStepKernel(Tasks<ChunkTask> chunks, float average_gain) {
  const auto [chunk, first, end] = FindShare(chunks);
  for (int64_t i = first; i < end; i += kBlockThreads) {
    const int64_t at = OffsetOf(chunk, i);
    FinishStep(chunk, at, chunk.values[at], average_gain);
  }
}

}  // namespace

cudaError_t Evaluate(Tasks<ChunkTask> chunks, float scale, cudaStream_t stream) {
  return Launch(EvaluateKernel, BlockForEachTile(chunks), stream, chunks, scale);
}

cudaError_t Measure(Tasks<ChunkTask> chunks, float scale, SquareSum* total, cudaStream_t stream) {
  return Launch(MeasureKernel, BlockForEachTile(chunks), stream, chunks, scale,
                reinterpret_cast<Bin*>(total));
}

cudaError_t Step(Tasks<ChunkTask> chunks, const StepRule& rule, cudaStream_t stream) {
  const Grid grid = BlockForEachTile(chunks);
  const float gain = rule.average_gain;
  if (const auto* sgd = std::get_if<SgdScalars>(&rule.kind)) {
    return Launch(StepKernel<SgdScalars>, grid, stream, chunks, rule.common, *sgd, gain);
  }
  if (const auto* adam = std::get_if<AdamScalars>(&rule.kind)) {
    return Launch(StepKernel<AdamScalars>, grid, stream, chunks, rule.common, *adam, gain);
  }
  return Launch(StepKernel<AdagradScalars>, grid, stream, chunks, rule.common,
                std::get<AdagradScalars>(rule.kind), gain);
}

cudaError_t FinishCustomStep(Tasks<ChunkTask> chunks, float average_gain, cudaStream_t stream) {
  return Launch(FinishCustomStepKernel, BlockForEachTile(chunks), stream, chunks, average_gain);
}

cudaError_t LoadChunkKernels() {
  return Load(EvaluateKernel, MeasureKernel, StepKernel<SgdScalars>, StepKernel<AdamScalars>,
              StepKernel<AdagradScalars>, FinishCustomStepKernel);
}

}  // namespace peertrain::cuda
