// Mistakes within one kernel.
#include <numeric>

#include "base/cuda/threads.cuh"
#include "cuda_emulator/tests/owned.h"
#include "cuda_emulator/tests/twins.h"

namespace peertrain::test {
namespace {

using cuda::kWarp;

constexpr int kThreads = 64;

// Each of these kernels turns x[i] = i into x[i] = i ^ distance.
using Swap = void (*)(int* x, int distance, bool planted);

__global__ void MissingBarrier(int* x, int distance, bool planted) {
  __shared__ int tile[kThreads];
  tile[threadIdx.x] = x[threadIdx.x];
  if (!planted) __syncthreads();
  x[threadIdx.x] = tile[threadIdx.x ^ distance];
}

__global__ void MissingBarrierBeforeReuse(int* x, int distance, bool planted) {
  __shared__ int tile[kThreads];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  const int other = tile[threadIdx.x ^ distance];
  if (!planted) __syncthreads();
  tile[threadIdx.x] = other;
  __syncthreads();
  x[threadIdx.x] = tile[threadIdx.x];
}

__global__ void MissingWarpBarrier(int* x, int distance, bool planted) {
  const int other = x[threadIdx.x ^ distance];
  if (!planted) __syncwarp();
  x[threadIdx.x] = other;
}

__global__ void WarpBarrierForBlock(int* x, int distance, bool planted) {
  const int other = x[threadIdx.x ^ distance];
  planted ? __syncwarp() : __syncthreads();
  x[threadIdx.x] = other;
}

__global__ void ReturnBeforeBarrier(int* x, int distance, bool planted) {
  if (planted && threadIdx.x == 7) return;
  const int other = x[threadIdx.x ^ distance];
  __syncthreads();
  x[threadIdx.x] = other;
}

__global__ void BarrierInBranch(int* x, int distance, bool planted) {
  const int other = x[threadIdx.x ^ distance];
  if (planted && threadIdx.x < kWarp) {
    __syncthreads();
    x[threadIdx.x] = other;
    return;
  }
  __syncthreads();
  x[threadIdx.x] = other;
}

__global__ void ReturnBeforeShuffle(int* x, int distance, bool planted) {
  if (planted && threadIdx.x == 7) return;
  x[threadIdx.x] = __shfl_xor_sync(cuda::kAllLanes, x[threadIdx.x], distance);
}

__global__ void SharedOverflow(int* x, int distance, bool planted) {
  __shared__ int tile[kThreads];
  tile[threadIdx.x + planted] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[threadIdx.x ^ distance];
}

__global__ void SharedNotCleared(int* x, int distance, bool planted) {
  __shared__ int tile[kThreads];
  if (!planted) tile[threadIdx.x] = 0;
  __syncthreads();
  tile[threadIdx.x] += x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[threadIdx.x ^ distance];
}

template <Swap kKernel, int kDistance>
bool Swaps(bool planted) {
  std::vector<int> values(kThreads);
  std::iota(values.begin(), values.end(), 0);
  const auto x = OnDevice(values);
  Must(cuda::Launch(kKernel, {1, kThreads}, nullptr, x, kDistance, planted));
  for (int& value : values) value ^= kDistance;
  return OnHost(x, kThreads) == values;
}

// One thread at a time, this gets the right result even without the atomic.
__global__ void FindLastBlock(int* last, bool planted) {
  const int block = static_cast<int>(blockIdx.x);
  if (planted) {
    *last = max(*last, block);
  } else {
    atomicMax(last, block);
  }
}

bool MissingAtomic(bool planted) {
  const auto last = Filled(1, 0);
  Must(cuda::Launch(FindLastBlock, {5, 1}, nullptr, last, planted));
  return OnHost(last, 1)[0] == 4;
}

// Bytes of one word may belong to different threads.
__global__ void MarkBytes(uint8_t* bytes, bool planted) {
  bytes[planted ? threadIdx.x / 2 : threadIdx.x] = 1;
}

bool SameByte(bool planted) {
  const auto bytes = Uninitialized<uint8_t>(kThreads);
  Must(cuda::Launch(MarkBytes, {1, kThreads}, nullptr, bytes, planted));
  return OnHost(bytes, kThreads) == std::vector<uint8_t>(kThreads, 1);
}

__global__ void AddFour(const float* x, float* sum) {
  const float4 four = *reinterpret_cast<const float4*>(x);
  *sum = four.x + four.y + four.z + four.w;
}

bool MisalignedVector(bool planted) {
  const auto x = OnDevice(std::vector<float>(8, 1));
  Must(cuda::Launch(AddFour, {1, 1}, nullptr, x + (planted ? 2 : 4), x));
  return OnHost(x, 1)[0] == 4;
}

}  // namespace

Twins KernelTwins() {
  return {{"missing-barrier", Swaps<MissingBarrier, kWarp>},
          {"missing-barrier-before-reuse", Swaps<MissingBarrierBeforeReuse, kWarp>},
          {"missing-warp-barrier", Swaps<MissingWarpBarrier, 1>},
          {"warp-barrier-for-block", Swaps<WarpBarrierForBlock, kWarp>},
          {"return-before-barrier", Swaps<ReturnBeforeBarrier, kWarp>},
          {"barrier-in-branch", Swaps<BarrierInBranch, kWarp>},
          {"return-before-shuffle", Swaps<ReturnBeforeShuffle, 1>},
          {"shared-overflow", Swaps<SharedOverflow, 1>},
          {"shared-not-cleared", Swaps<SharedNotCleared, 1>},
          {"missing-atomic", MissingAtomic},
          {"same-byte", SameByte},
          {"misaligned-vector", MisalignedVector}};
}

}  // namespace peertrain::test
