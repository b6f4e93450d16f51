#pragma once

#include <algorithm>
#include <array>

#include "nn/cuda/command_list.h"

namespace peertrain::trainer {

// Adds up the time that a stream spends on stretches of work, by the GPU's own clock.
class BusyTimer {
 public:
  explicit BusyTimer(CudaQueue& queue) : queue_(queue) {
    for (Stretch& stretch : stretches_) {
      PEERTRAIN_CUDA(queue_.errors, cudaEventCreate(&stretch.start));
      PEERTRAIN_CUDA(queue_.errors, cudaEventCreate(&stretch.end));
    }
  }
  BusyTimer(const BusyTimer&) = delete;
  BusyTimer& operator=(const BusyTimer&) = delete;
  ~BusyTimer() {
    for (const Stretch& stretch : stretches_) {
      PEERTRAIN_CUDA(queue_.errors, cudaEventDestroy(stretch.start));
      PEERTRAIN_CUDA(queue_.errors, cudaEventDestroy(stretch.end));
    }
  }

  // When the events run out, the last stretch is made longer.
  template <typename Enqueue>
  void Time(const Enqueue& enqueue) {
    if (used_ < stretches_.size()) {
      PEERTRAIN_CUDA(queue_.errors, cudaEventRecord(stretches_[used_++].start, queue_.stream));
    }
    enqueue();
    PEERTRAIN_CUDA(queue_.errors, cudaEventRecord(stretches_[used_ - 1].end, queue_.stream));
  }

  // Requires that the host has waited for the stream.
  void Collect() {
    for (; used_ > 0; --used_) {
      const Stretch& stretch = stretches_[used_ - 1];
      float milliseconds = 0;
      PEERTRAIN_CUDA(queue_.errors,
                     cudaEventElapsedTime(&milliseconds, stretch.start, stretch.end));
      seconds_ += milliseconds / 1000.0;
    }
  }

  double seconds() const { return seconds_; }

 private:
  struct Stretch {
    cudaEvent_t start = nullptr;
    cudaEvent_t end = nullptr;
  };

  CudaQueue& queue_;
  std::array<Stretch, 64> stretches_;
  size_t used_ = 0;
  double seconds_ = 0;
};

}  // namespace peertrain::trainer
