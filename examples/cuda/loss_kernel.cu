// In a file of its own, so that nvcc need not compile the headers of Abseil and Eigen.

#include <cmath>

#include "loss_kernel.h"

namespace {

// A thread for each row.
__global__ void CrossEntropyKernel(const int* labels, int rows, int classes, float* scores,
                                   float* losses) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float* score = scores + row * classes;
  float largest = score[0];
  for (int i = 1; i < classes; ++i) largest = fmaxf(largest, score[i]);
  float sum = 0;
  for (int i = 0; i < classes; ++i) sum += expf(score[i] - largest);
  losses[row] = (logf(sum) + largest - score[labels[row]]) / rows;
  for (int i = 0; i < classes; ++i) {
    score[i] = (expf(score[i] - largest) / sum - (i == labels[row] ? 1.0f : 0.0f)) / rows;
  }
}

}  // namespace

cudaError_t CrossEntropy(cudaStream_t stream, const int* labels, int rows, int classes,
                         float* scores, float* losses) {
  constexpr int kThreads = 128;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3((rows + kThreads - 1) / kThreads);
  config.blockDim = dim3(kThreads);
  config.stream = stream;
  return cudaLaunchKernelEx(&config, CrossEntropyKernel, labels, rows, classes, scores, losses);
}
