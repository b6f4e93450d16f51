#pragma once

#include <cuda_runtime.h>

// Overwrites `scores` with the gradient of their mean cross-entropy, and writes each row's share of
// that mean.
//   scores: [rows, classes]   labels, losses: [rows]
cudaError_t CrossEntropy(cudaStream_t stream, const int* labels, int rows, int classes,
                         float* scores, float* losses);
