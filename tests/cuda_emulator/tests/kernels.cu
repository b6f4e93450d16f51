#include "cuda_emulator/tests/kernels.h"

#include <cuda_bf16.h>

#include "base/cuda/threads.cuh"

namespace peertrain::test {
namespace {

using cuda::kAllLanes;
using cuda::kWarp;
using cuda::Lane;

template <typename T>
concept HasAtomicAdd = requires(T* sum) {
  atomicAdd(sum, T{1});
};
static_assert(HasAtomicAdd<int> && !HasAtomicAdd<float> && !HasAtomicAdd<double>);

__global__ void AddKernel(const int* from, int addend, int count, int* to) {
  const int64_t i = cuda::ThreadIndex();
  if (i < count) to[i] = from[i] + addend;
}

__global__ void VisitKernel(int* visits) {
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  ++visits[((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x +
           threadIdx.x];
}

__global__ void TicketKernel(int* tickets) {
  tickets[1 + atomicAdd(tickets, 1)] = static_cast<int>(threadIdx.x);
}

__global__ void __launch_bounds__(1024) SumKernel(const double* values, double* sum) {
  __shared__ double warp_sums[kWarp];
  const double warp_sum = cuda::WarpSum(values[threadIdx.x]);
  if (Lane() == 0) warp_sums[threadIdx.x / kWarp] = warp_sum;
  __syncthreads();
  if (threadIdx.x >= kWarp) return;
  const double total = cuda::WarpSum(Lane() < blockDim.x / kWarp ? warp_sums[Lane()] : 0);
  if (Lane() == 0) *sum = total;
}

__global__ void WarpKernel(WarpResults* results) {
  const int lane = Lane();
  results[lane] = {__shfl_sync(kAllLanes, lane, 5),
                   __shfl_xor_sync(kAllLanes, static_cast<float>(lane), 4),
                   __shfl_down_sync(kAllLanes, lane, 3, 8),
                   __shfl_up_sync(kAllLanes, lane, 2),
                   __ballot_sync(kAllLanes, lane % 3 == 0),
                   __ballot_sync(lane < 16 ? 0xffff : 0xffff0000, lane % 3 == 0)};
}

__global__ void RoundKernel(float* x) {
  x[1] = __bfloat162float(__float2bfloat16(x[0]));
  x[0] = __fdiv_rn(1, x[0]);
}

}  // namespace

cudaError_t Add(const int* from, int addend, int count, int* to, cudaStream_t stream) {
  return cuda::Launch(AddKernel, cuda::ThreadForEach(count), stream, from, addend, count, to);
}

cudaError_t Visit(dim3 blocks, dim3 threads, int* visits) {
  return cuda::Launch(VisitKernel, {blocks, threads}, nullptr, visits);
}

cudaError_t TakeTickets(int threads, int* tickets) {
  return cuda::Launch(TicketKernel, {1, static_cast<unsigned>(threads)}, nullptr, tickets);
}

cudaError_t SumBlock(const double* values, int count, double* sum) {
  return cuda::Launch(SumKernel, {1, static_cast<unsigned>(count)}, nullptr, values, sum);
}

cudaError_t UseWarp(WarpResults* results) {
  return cuda::Launch(WarpKernel, {1, kWarp}, nullptr, results);
}

cudaError_t Round(float* x) { return cuda::Launch(RoundKernel, {1, 1}, nullptr, x); }

}  // namespace peertrain::test
