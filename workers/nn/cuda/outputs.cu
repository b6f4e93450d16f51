// Activations and losses. A warp takes a row, and each lane keeps to its own columns.

#include <climits>
#include <cmath>

#include "nn/cuda/cuda_device.h"
#include "nn/cuda/warp_rows.cuh"

namespace peertrain::trainer {
namespace {

using cuda::kBlockThreads;
using cuda::kWarp;
using cuda::Lane;
using cuda::WarpSum;

__device__ void WarpSoftmax(float* values, int64_t count) {
  float top = -INFINITY;
  for (int64_t c = Lane(); c < count; c += kWarp) top = fmaxf(top, values[c]);
  top = WarpMax(top);
  float sum = 0;
  for (int64_t c = Lane(); c < count; c += kWarp) sum += values[c] = Odds(values[c], top);
  sum = WarpSum(sum);
  for (int64_t c = Lane(); c < count; c += kWarp) values[c] /= sum;
}

__device__ bool IsUnknown(float target) { return target != target; }

__global__ void ActivateKernel(Activation activation, Matrix x) {
  if (cuda::WarpIndex() >= x.rows) return;
  float* values = x.row(cuda::WarpIndex());
  if (activation == Activation::kSoftmax) return WarpSoftmax(values, x.cols);
  for (int64_t c = Lane(); c < x.cols; c += kWarp) {
    values[c] = 1 / (1 + expf(-ClipExponent(values[c])));
  }
}

__global__ void ActivateBackwardKernel(Activation activation, ConstMatrix y, Matrix gradient) {
  if (cuda::WarpIndex() >= y.rows) return;
  const float* out = y.row(cuda::WarpIndex());
  float* d = gradient.row(cuda::WarpIndex());
  float mean = 0;
  for (int64_t c = Lane(); c < y.cols; c += kWarp) mean = fmaf(out[c], d[c], mean);
  mean = WarpSum(mean);
  for (int64_t c = Lane(); c < y.cols; c += kWarp) {
    d[c] = out[c] * (activation == Activation::kSoftmax ? d[c] - mean : d[c] * (1 - out[c]));
  }
}

__global__ void BestClassesKernel(ConstMatrix scores, int32_t* classes) {
  const int64_t row = cuda::WarpIndex();
  if (row >= scores.rows) return;
  float top = -INFINITY;
  int best = INT_MAX;
  for (int c = Lane(); c < scores.cols; c += kWarp) {
    if (scores.row(row)[c] > top) top = scores.row(row)[best = c];
  }
  best = WarpBest(top, best);
  if (Lane() == 0) classes[row] = best == INT_MAX ? 0 : best;
}

__global__ void ClassLossKernel(const int32_t* classes, float smoothing, Matrix all_scores,
                                float* losses) {
  const int64_t row = cuda::WarpIndex();
  if (row >= all_scores.rows) return;
  float* scores = all_scores.row(row);
  const int64_t count = all_scores.cols;
  const int32_t right = classes[row];
  if (right >= 0) WarpSoftmax(scores, count);
  const float wrong = count > 1 ? smoothing / static_cast<float>(count - 1) : 0;
  float loss = 0;
  for (int64_t c = Lane(); c < count; c += kWarp) {
    scores[c] = right < 0 ? 0 : scores[c] - (c == right ? 1 - smoothing : wrong);
    loss = fmaf(scores[c], scores[c], loss);
  }
  loss = WarpSum(loss);
  if (Lane() == 0) losses[row] = loss;
}

__global__ void SquaredLossKernel(ConstMatrix targets, Matrix outputs, float* losses) {
  const int64_t row = cuda::WarpIndex();
  if (row >= outputs.rows) return;
  const float* target = targets.row(row);
  float* y = outputs.row(row);
  float loss = 0;
  for (int64_t c = Lane(); c < outputs.cols; c += kWarp) {
    y[c] = IsUnknown(target[c]) ? 0 : y[c] - target[c];
    loss = fmaf(y[c], y[c], loss);
  }
  loss = WarpSum(loss);
  if (Lane() == 0) losses[row] = loss;
}

__global__ void CosineLossKernel(ConstMatrix targets, Matrix outputs, float* losses) {
  const int64_t row = cuda::WarpIndex();
  if (row >= outputs.rows) return;
  const float* target = targets.row(row);
  float* y = outputs.row(row);
  float y_squared = 0;
  float target_squared = 0;
  float product = 0;
  for (int64_t c = Lane(); c < outputs.cols; c += kWarp) {
    const float wanted = target[c] + kCosineOffset;
    y[c] += kCosineOffset;
    y_squared = fmaf(y[c], y[c], y_squared);
    target_squared = fmaf(wanted, wanted, target_squared);
    product = fmaf(y[c], wanted, product);
  }
  y_squared = WarpSum(y_squared);
  const float norms = sqrtf(y_squared) * sqrtf(WarpSum(target_squared));
  const float cosine = WarpSum(product) / norms;
  const bool unknown = IsUnknown(target[0]);
  for (int64_t c = Lane(); c < outputs.cols; c += kWarp) {
    y[c] = unknown ? 0 : cosine * y[c] / y_squared - (target[c] + kCosineOffset) / norms;
  }
  if (Lane() == 0) losses[row] = unknown ? 0 : 1 - cosine;
}

// For one block.
__global__ void TotalKernel(const float* losses, int64_t rows, Write write, double* total) {
  __shared__ double warp_sums[kBlockThreads / kWarp];
  double sum = 0;
  for (int64_t row = threadIdx.x; row < rows; row += kBlockThreads) sum += losses[row];
  sum = WarpSum(sum);
  if (Lane() == 0) warp_sums[threadIdx.x / kWarp] = sum;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (int warp = 1; warp < kBlockThreads / kWarp; ++warp) sum += warp_sums[warp];
  *total = write == Write::kAdd ? *total + sum : sum;
}

}  // namespace

void CudaDevice::Activate(Activation activation, Matrix x) {
  commands_.Launch(ActivateKernel, cuda::WarpForEach(x.rows), activation, x);
}

void CudaDevice::ActivateBackward(Activation activation, ConstMatrix y, Matrix gradient) {
  commands_.Launch(ActivateBackwardKernel, cuda::WarpForEach(y.rows), activation, y, gradient);
}

void CudaDevice::BestClasses(ConstMatrix scores, int32_t* best) {
  commands_.Launch(BestClassesKernel, cuda::WarpForEach(scores.rows), scores, best);
}

void CudaDevice::ClassLoss(const int32_t* classes, float smoothing, Matrix scores, Write write,
                           double* loss) {
  float* losses = products_.Resize(scores.rows).data;
  commands_.Launch(ClassLossKernel, cuda::WarpForEach(scores.rows), classes, smoothing, scores,
                   losses);
  SumLosses(losses, scores.rows, write, loss);
}

void CudaDevice::TargetLoss(Distance distance, ConstMatrix targets, Matrix y, Write write,
                            double* loss) {
  float* losses = products_.Resize(y.rows).data;
  commands_.Launch(distance == Distance::kCosine ? CosineLossKernel : SquaredLossKernel,
                   cuda::WarpForEach(y.rows), targets, y, losses);
  SumLosses(losses, y.rows, write, loss);
}

void CudaDevice::SumLosses(const float* losses, int64_t rows, Write write, double* total) {
  commands_.Launch(TotalKernel, cuda::ThreadForEach(kBlockThreads), losses, rows, write, total);
}

}  // namespace peertrain::trainer
