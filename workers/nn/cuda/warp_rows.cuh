// For kernels in which a warp takes a row of scores. All its lanes must call the Warp functions.
#pragma once

#include <cmath>

#include "base/cuda/threads.cuh"

namespace peertrain::trainer {

__device__ inline float WarpMax(float value) {
  for (int distance = cuda::kWarp / 2; distance > 0; distance /= 2) {
    value = fmaxf(value, __shfl_xor_sync(cuda::kAllLanes, value, distance));
  }
  return value;
}

// Of each lane's best class and its score: the first class with the highest score.
__device__ inline int WarpBest(float top, int best) {
  for (int distance = cuda::kWarp / 2; distance > 0; distance /= 2) {
    const float other_top = __shfl_xor_sync(cuda::kAllLanes, top, distance);
    const int other = __shfl_xor_sync(cuda::kAllLanes, best, distance);
    if (other_top > top || (other_top == top && other < best)) {
      top = other_top;
      best = other;
    }
  }
  return best;
}

// Any score that is not finite spoils the result.
__device__ inline float Odds(float score, float top) { return expf(score - top) + 0 * score; }

}  // namespace peertrain::trainer
