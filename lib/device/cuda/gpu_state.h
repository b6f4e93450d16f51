#pragma once

#include "base/cuda/errors.h"

namespace peertrain::cuda {

// What all that belongs to one job on one GPU shares.
struct GpuState {
  explicit GpuState(int id) : gpu(id) {}

  const int gpu;
  Errors errors;
};

// Comes before a thread's CUDA calls. A new thread's current GPU is number 0, which may be another
// worker's. And while the user captures a graph in CUDA's default mode, a wait or an allocation on
// any other thread would spoil the capture, unless that thread has opted out.
class OnGpu {
 public:
  // It acts after a failure too, since things must still be freed.
  explicit OnGpu(GpuState& state) : errors_(state.errors) {
    errors_.Check(cudaSetDevice(state.gpu), "cudaSetDevice");
    ExchangeMode();
  }
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;
  ~OnGpu() { ExchangeMode(); }

 private:
  void ExchangeMode() {
    errors_.Check(cudaThreadExchangeStreamCaptureMode(&mode_),
                  "cudaThreadExchangeStreamCaptureMode");
  }

  Errors& errors_;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

// A stream of the library's own, which the user's calls on the default stream do not wait for.
// Peers wait for its small kernels, so they go ahead of the blocks that backward has yet to start.
class Stream {
 public:
  explicit Stream(Errors& errors) : errors_(errors) {
    int lowest = 0;
    int highest = 0;
    PEERTRAIN_CUDA(errors_, cudaDeviceGetStreamPriorityRange(&lowest, &highest));
    PEERTRAIN_CUDA(errors_, cudaStreamCreateWithPriority(&stream_, cudaStreamNonBlocking, highest));
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() {
    if (stream_ == nullptr) return;
    errors_.Check(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
    errors_.Check(cudaStreamDestroy(stream_), "cudaStreamDestroy");
  }

  cudaStream_t get() const { return stream_; }

 private:
  Errors& errors_;
  cudaStream_t stream_ = nullptr;
};

class Event {
 public:
  explicit Event(Errors& errors, unsigned flags = 0) : errors_(errors) {
    PEERTRAIN_CUDA(errors_, cudaEventCreateWithFlags(&event_, cudaEventDisableTiming | flags));
  }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() {
    if (event_ != nullptr) errors_.Check(cudaEventDestroy(event_), "cudaEventDestroy");
  }

  void Record(cudaStream_t stream) { PEERTRAIN_CUDA(errors_, cudaEventRecord(event_, stream)); }
  bool Wait() const { return PEERTRAIN_CUDA(errors_, cudaEventSynchronize(event_)); }

  // What is added to `later` from now on waits for all that is now in `earlier`.
  void Order(cudaStream_t earlier, cudaStream_t later) {
    Record(earlier);
    PEERTRAIN_CUDA(errors_, cudaStreamWaitEvent(later, event_, 0));
  }

 private:
  Errors& errors_;
  cudaEvent_t event_ = nullptr;
};

}  // namespace peertrain::cuda
