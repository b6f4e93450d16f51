// A document's rows, summed or averaged into one.

#include <cmath>

#include "base/cuda/threads.cuh"
#include "nn/cuda/cuda_device.h"

namespace peertrain::trainer {
namespace {

__device__ float RowWeight(const Pooling& pooling, int64_t row) {
  return pooling.logits != nullptr ? expf(ClipExponent(pooling.logits[row])) : 1;
}

// A thread takes one column of a group.
__global__ void PoolKernel(Pooling pooling, ConstMatrix x, Write write, Matrix y) {
  const int64_t group = cuda::ThreadIndex() / y.cols;
  const int64_t col = cuda::ThreadIndex() % y.cols;
  if (group >= y.rows) return;
  const int32_t end = pooling.ranges.row(group)[1];
  float sum = 0;
  float total = 0;
  for (int32_t row = pooling.ranges.row(group)[0]; row < end; ++row) {
    const float weight = RowWeight(pooling, row);
    sum = fmaf(weight, x.row(row)[col], sum);
    total += weight;
  }
  if (pooling.totals != nullptr) {
    if (total != 0) sum /= total;
    if (col == 0) pooling.totals[group] = total;
  }
  y.row(group)[col] = write == Write::kAdd ? y.row(group)[col] + sum : sum;
}

// Negative for a row in none.
__device__ int64_t GroupOfRow(ConstIndices ranges, int64_t row) {
  int64_t low = 0;
  for (int64_t high = ranges.rows; low < high;) {
    const int64_t middle = (low + high) / 2;
    if (ranges.row(middle)[1] <= row) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low < ranges.rows && ranges.row(low)[0] <= row ? low : -1;
}

// A warp takes a row.
__global__ void PoolBackwardKernel(Pooling pooling, ConstMatrix x, ConstMatrix y, ConstMatrix dy,
                                   Matrix dx, float* d_logits) {
  const int64_t row = cuda::WarpIndex();
  if (row >= dx.rows) return;
  const int64_t group = GroupOfRow(pooling.ranges, row);
  const bool attends = pooling.logits != nullptr;
  float d_logit = 0;
  if (group >= 0) {
    const float total = pooling.totals != nullptr ? pooling.totals[group] : 1;
    const float share = RowWeight(pooling, row) / total;
    for (int64_t col = cuda::Lane(); col < dx.cols; col += cuda::kWarp) {
      const float d = share * dy.row(group)[col];
      dx.row(row)[col] += d;
      if (attends) d_logit = fmaf(d, x.row(row)[col] - y.row(group)[col], d_logit);
    }
  }
  if (!attends) return;
  d_logit = cuda::WarpSum(d_logit);
  if (cuda::Lane() == 0) d_logits[row] = d_logit;
}

}  // namespace

void CudaDevice::Pool(const Pooling& pooling, ConstMatrix x, Write write, Matrix y) {
  commands_.Launch(PoolKernel, cuda::ThreadForEach(y.rows * y.cols), pooling, x, write, y);
}

void CudaDevice::PoolBackward(const Pooling& pooling, ConstMatrix x, ConstMatrix y, ConstMatrix dy,
                              Matrix dx, float* d_logits) {
  commands_.Launch(PoolBackwardKernel, cuda::WarpForEach(dx.rows), pooling, x, y, dy, dx, d_logits);
}

}  // namespace peertrain::trainer
