// Correct kernels, for the emulator's own tests.
#pragma once

#include <cuda_runtime.h>

namespace peertrain::test {

// to[i] = from[i] + addend
[[nodiscard]] cudaError_t Add(const int* from, int addend, int count, int* to, cudaStream_t stream);

// Each thread adds 1 to its own count, which it finds from all of its coordinates.
[[nodiscard]] cudaError_t Visit(dim3 blocks, dim3 threads, int* visits);

// Each thread takes the next ticket, and writes its number there. tickets[0] counts them.
[[nodiscard]] cudaError_t TakeTickets(int threads, int* tickets);

// The sum of one block's values, for up to 1,024 of them in whole warps.
[[nodiscard]] cudaError_t SumBlock(const double* values, int count, double* sum);

// What a lane gets when each offers its number, or votes for whether that is a multiple of 3.
struct WarpResults {
  int from_lane_5;
  float across;       // from the lane that differs in bit 2
  int down_in_eight;  // from 3 lanes down, in groups of 8
  int up;             // from 2 lanes up
  unsigned ballot;
  unsigned half_ballot;  // of its own half of the warp
};
[[nodiscard]] cudaError_t UseWarp(WarpResults* results);

// x[1] = bf16(x[0]), and x[0] = 1 / x[0].
[[nodiscard]] cudaError_t Round(float* x);

}  // namespace peertrain::test
