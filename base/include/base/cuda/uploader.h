#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>

#include "base/cuda/errors.h"

namespace peertrain::cuda {

// Copies to the device through pinned memory, in a stream's order, without waiting for it. It fills
// one half of that memory while the other drains. Not thread-safe.
class Uploader {
 public:
  Uploader(Errors& errors, cudaStream_t stream) : errors_(errors), stream_(stream) {
    for (cudaEvent_t& event : drained_) {
      PEERTRAIN_CUDA(errors_, cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    }
  }
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;
  ~Uploader() {
    Release();
    for (cudaEvent_t event : drained_) PEERTRAIN_CUDA(errors_, cudaEventDestroy(event));
  }

  // Uploads that come to at most `bytes` between two waits for the stream never wait or allocate.
  void Reserve(size_t bytes) {
    // The end of a half goes unused when an upload does not fit there.
    if (2 * bytes <= half_bytes_) return;
    Release();
    void* memory = nullptr;
    if (!PEERTRAIN_CUDA(errors_, cudaHostAlloc(&memory, 4 * bytes, cudaHostAllocDefault))) return;
    pinned_ = static_cast<std::byte*>(memory);
    half_bytes_ = 2 * bytes;
  }

  // Calls fill(pinned memory) to write the bytes. The memory has no particular alignment.
  template <typename Fill>
  void Upload(size_t bytes, void* to, const Fill& fill) {
    if (bytes == 0) return;
    if (bytes > half_bytes_) Reserve(std::max(bytes, half_bytes_));
    if (used_ + bytes > half_bytes_) ChangeHalves();
    if (!errors_.ok()) return;
    std::byte* staged = pinned_ + half_ * half_bytes_ + used_;
    used_ += bytes;
    fill(staged);
    PEERTRAIN_CUDA(errors_, cudaMemcpyAsync(to, staged, bytes, cudaMemcpyHostToDevice, stream_));
  }

  void Upload(const void* host, size_t bytes, void* to) {
    Upload(bytes, to, [&](std::byte* staged) { std::memcpy(staged, host, bytes); });
  }

 private:
  void ChangeHalves() {
    if (!PEERTRAIN_CUDA(errors_, cudaEventRecord(drained_[half_], stream_))) return;
    half_ = 1 - half_;
    used_ = 0;
    if (const cudaError_t status = cudaEventQuery(drained_[half_]); status == cudaErrorNotReady) {
      PEERTRAIN_CUDA(errors_, cudaEventSynchronize(drained_[half_]));
    } else {
      errors_.Check(status, "cudaEventQuery");
    }
  }

  void Release() {
    if (pinned_ == nullptr) return;
    PEERTRAIN_CUDA(errors_, cudaStreamSynchronize(stream_));
    PEERTRAIN_CUDA(errors_, cudaFreeHost(pinned_));
    pinned_ = nullptr;
    half_bytes_ = used_ = 0;
  }

  Errors& errors_;
  cudaStream_t stream_;
  std::byte* pinned_ = nullptr;
  size_t half_bytes_ = 0;
  size_t half_ = 0;
  size_t used_ = 0;
  std::array<cudaEvent_t, 2> drained_{};
};

}  // namespace peertrain::cuda
