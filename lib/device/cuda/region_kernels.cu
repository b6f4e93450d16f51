// Kernels that move regions' floats, and encode them. Their bits are those of device/cpu.

#include <cfloat>
#include <cmath>

#include "device/cuda/share.cuh"

namespace peertrain::cuda {
namespace {

constexpr uint32_t kInfinityBits = 0x7f800000;
constexpr uint32_t kNanBits = 0x7fc00000;

// As integers these are in the order of the magnitudes, with NaN above infinity.
__device__ uint32_t MagnitudeBits(float value) { return __float_as_uint(value) & 0x7fffffff; }

__device__ uint16_t ToBfloat16(float value) {
  const uint32_t bits = __float_as_uint(value);
  const uint32_t nearest = bits + 0x7fff + (bits >> 16 & 1);
  return static_cast<uint16_t>((MagnitudeBits(value) > kInfinityBits ? kNanBits : nearest) >> 16);
}

__device__ float FromBfloat16(uint16_t bits) { return __uint_as_float(uint32_t{bits} << 16); }

__device__ float AsSent(const RegionTask& region, float value) {
  return region.encoding == Encoding::kBfloat16 ? FromBfloat16(ToBfloat16(value)) : value;
}

__device__ uint16_t* Bfloat16s(const RegionTask& region) {
  return reinterpret_cast<uint16_t*>(region.packed);
}

// They follow the scales.
__device__ int8_t* Int8s(const RegionTask& run) {
  return reinterpret_cast<int8_t*>(run.packed + (run.size + kInt8Block - 1) / kInt8Block);
}

constexpr int kLaneFloats = kInt8Block / kWarp;

// Over the whole warp. Not finite if any value is not.
__device__ float LargestMagnitude(const float (&values)[kLaneFloats]) {
  uint32_t largest = 0;
  for (const float value : values) largest = max(largest, MagnitudeBits(value));
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    largest = max(largest, __shfl_xor_sync(kAllLanes, largest, distance));
  }
  return __uint_as_float(largest);
}

// A warp encodes the block that starts at element `start`.
__device__ void EncodeInt8Block(const RegionTask& run, int64_t start) {
  const int64_t first = start + Lane();
  float values[kLaneFloats];
  for (int k = 0; k < kLaneFloats; ++k) {
    const int64_t i = first + int64_t{k} * kWarp;
    values[k] = i < run.size ? run.data[i] : 0.0f;
  }
  float largest = LargestMagnitude(values);
  if (run.residual != nullptr && largest <= FLT_MAX) {
    for (int k = 0; k < kLaneFloats; ++k) {
      const int64_t i = first + int64_t{k} * kWarp;
      if (i < run.size) values[k] += fminf(fmaxf(run.residual[i], -largest), largest);
    }
    largest = LargestMagnitude(values);
  }

  const bool finite = largest <= FLT_MAX;
  // At least a normal float, so that it has an inverse.
  const float scale = finite ? fmaxf(largest / 127, FLT_MIN) : __uint_as_float(kNanBits);
  const float inverse = 1 / scale;
  if (Lane() == 0) run.packed[start / kInt8Block] = scale;
  // Past the run's end the values are zero, and so is the padding that is made of them.
  const int64_t padded_size = (run.size + 3) / 4 * 4;
  for (int k = 0; k < kLaneFloats; ++k) {
    const int64_t i = first + int64_t{k} * kWarp;
    const auto level = static_cast<int8_t>(finite ? rintf(values[k] * inverse) : 0.0f);
    if (i < padded_size) Int8s(run)[i] = level;
    if (i < run.size && run.residual != nullptr) {
      run.residual[i] = finite ? values[k] - static_cast<float>(level) * scale : 0.0f;
    }
  }
}

__global__ void EncodeKernel(Tasks<RegionTask> regions) {
  static_assert(kTileFloats == kBlockThreads / kWarp * kInt8Block);
  const auto [region, first, end] = FindShare(regions);
  if (region.encoding == Encoding::kInt8) {
    const int64_t start = first - threadIdx.x + threadIdx.x / kWarp * kInt8Block;
    if (start < end) EncodeInt8Block(region, start);
    return;
  }
  for (int64_t i = first; i < end; i += kBlockThreads) {
    const float value = region.data[OffsetOf(region, i)];
    if (region.encoding == Encoding::kFloat32) {
      region.packed[i] = value;
    } else {
      Bfloat16s(region)[i] = ToBfloat16(value);
      if (i + 1 == region.size && i % 2 == 0) Bfloat16s(region)[i + 1] = 0;
    }
  }
}

__device__ float Decoded(const RegionTask& region, int64_t i) {
  if (region.encoding == Encoding::kFloat32) return region.packed[i];
  if (region.encoding == Encoding::kBfloat16) return FromBfloat16(Bfloat16s(region)[i]);
  return static_cast<float>(Int8s(region)[i]) * region.packed[i / kInt8Block];
}

__global__ void DecodeKernel(Tasks<RegionTask> regions) {
  const auto [region, first, end] = FindShare(regions);
  for (int64_t i = first; i < end; i += kBlockThreads) {
    region.data[OffsetOf(region, i)] = Decoded(region, i);
  }
}

__global__ void GatherKernel(Tasks<RegionTask> regions) {
  const auto [region, first, end] = FindShare(regions);
  for (int64_t i = first; i < end; i += kBlockThreads) {
    region.packed[i] = AsSent(region, region.data[OffsetOf(region, i)]);
  }
}

__global__ void PackAndMeasureKernel(Tasks<RegionTask> regions, float* tile_sums) {
  constexpr int kWarps = kBlockThreads / kWarp;
  __shared__ float warp_sums[kWarps];
  const auto [region, first, end] = FindShare(regions);
  float sum = 0;
  for (int64_t i = first; i < end; i += kBlockThreads) {
    const float value = AsSent(region, region.data[OffsetOf(region, i)]);
    if (region.rows != nullptr) {
      region.packed[i] = value;
    } else if (region.encoding == Encoding::kBfloat16) {
      region.data[i] = value;
    }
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

__global__ void AddKernel(float scale, const float* from, int64_t count, float* to) {
  const int64_t i = ThreadIndex();
  if (i < count) to[i] = fmaf(scale, from[i], to[i]);
}

}  // namespace

cudaError_t Encode(Tasks<RegionTask> regions, cudaStream_t stream) {
  return Launch(EncodeKernel, BlockForEachTile(regions), stream, regions);
}

cudaError_t Decode(Tasks<RegionTask> regions, cudaStream_t stream) {
  return Launch(DecodeKernel, BlockForEachTile(regions), stream, regions);
}

cudaError_t Gather(Tasks<RegionTask> regions, cudaStream_t stream) {
  return Launch(GatherKernel, BlockForEachTile(regions), stream, regions);
}

cudaError_t PackAndMeasure(Tasks<RegionTask> regions, float* tile_sums, cudaStream_t stream) {
  return Launch(PackAndMeasureKernel, BlockForEachTile(regions), stream, regions, tile_sums);
}

cudaError_t Add(float scale, const float* from, int64_t count, float* to, cudaStream_t stream) {
  return Launch(AddKernel, ThreadForEach(count), stream, scale, from, count, to);
}

cudaError_t LoadRegionKernels() {
  return Load(EncodeKernel, DecodeKernel, GatherKernel, PackAndMeasureKernel, AddKernel);
}

}  // namespace peertrain::cuda
