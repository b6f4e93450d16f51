// How the library's kernels divide their tasks among blocks and threads.
#pragma once

#include "base/cuda/threads.cuh"
#include "device/cuda/kernels.h"

namespace peertrain::cuda {

// The elements of a task that this thread takes: from `first` on, kBlockThreads apart.
template <typename Task>
struct Share {
  Task task;
  int64_t first;
  int64_t end;
};

template <typename Task>
__device__ Share<Task> FindShare(Tasks<Task> tasks) {
  const int64_t tile = blockIdx.x;
  int low = 0;
  for (int high = tasks.count; high - low > 1;) {
    const int middle = low + (high - low) / 2;
    if (tasks.list[middle].first_tile <= tile) {
      low = middle;
    } else {
      high = middle;
    }
  }
  const Task task = tasks.list[low];
  const int64_t start = (tile - task.first_tile) * kTileFloats;
  return {task, start + threadIdx.x,
          task.size - start < kTileFloats ? task.size : start + kTileFloats};
}

// Where a task's element number `i` lies: in a run, or in its rows of a table.
template <typename Task>
__device__ int64_t OffsetOf(const Task& task, int64_t i) {
  return task.rows == nullptr ? i : task.rows[i / task.cols] * task.cols + i % task.cols;
}

template <typename Task>
Grid BlockForEachTile(Tasks<Task> tasks) {
  return {static_cast<unsigned>(tasks.tiles), kBlockThreads};
}

// Stops at the first that fails.
template <typename... Kernels>
cudaError_t Load(Kernels... kernels) {
  cudaFuncAttributes attributes{};
  cudaError_t status = cudaSuccess;
  static_cast<void>(
      (((status = cudaFuncGetAttributes(&attributes, kernels)) == cudaSuccess) && ...));
  return status;
}

}  // namespace peertrain::cuda
