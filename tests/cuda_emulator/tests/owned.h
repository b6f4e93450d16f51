// CUDA objects that free themselves, for the emulator's own tests.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <memory>
#include <stdexcept>
#include <vector>

namespace peertrain::test {

inline void Must(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorName(status));
}
inline void Must(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasGetStatusName(status));
}

// Converts to the pointer or handle that it owns.
template <typename T>
class Owned {
 public:
  template <typename Destroy>
  Owned(T* pointer, Destroy destroy) : pointer_(pointer, destroy) {}
  operator T*() const { return pointer_.get(); }  // NOLINT(google-explicit-constructor)
  T* get() const { return pointer_.get(); }

 private:
  std::shared_ptr<T> pointer_;
};

template <typename T = int>
Owned<T> Uninitialized(size_t count) {
  T* memory = nullptr;
  Must(cudaMalloc(&memory, count * sizeof(T)));
  return {memory, cudaFree};
}

template <typename T = int>
Owned<T> Pinned(size_t count) {
  T* memory = nullptr;
  Must(cudaHostAlloc(&memory, count * sizeof(T), cudaHostAllocDefault));
  return {memory, cudaFreeHost};
}

template <typename T>
Owned<T> OnDevice(const std::vector<T>& values) {
  Owned<T> memory = Uninitialized<T>(values.size());
  Must(cudaMemcpy(memory, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  Must(cudaDeviceSynchronize());
  return memory;
}

inline Owned<int> Filled(size_t count, int value) { return OnDevice(std::vector(count, value)); }

// Waits for all streams first.
template <typename T>
std::vector<T> OnHost(const Owned<T>& memory, size_t count) {
  std::vector<T> values(count);
  Must(cudaDeviceSynchronize());
  Must(cudaMemcpy(values.data(), memory, count * sizeof(T), cudaMemcpyDeviceToHost));
  return values;
}

inline Owned<CUstream_st> NewStream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream = nullptr;
  Must(cudaStreamCreateWithFlags(&stream, flags));
  return {stream, cudaStreamDestroy};
}

inline Owned<CUevent_st> NewEvent(unsigned flags = cudaEventDisableTiming) {
  cudaEvent_t event = nullptr;
  Must(cudaEventCreateWithFlags(&event, flags));
  return {event, cudaEventDestroy};
}

inline Owned<cublasContext> NewCublas() {
  cublasHandle_t handle = nullptr;
  Must(cublasCreate(&handle));
  return {handle, cublasDestroy};
}

template <typename Calls>
Owned<CUgraphExec_st> Capture(cudaStream_t stream, const Calls& calls) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  Must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  calls();
  Must(cudaStreamEndCapture(stream, &graph));
  Must(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  Must(cudaGraphDestroy(graph));
  return {executable, cudaGraphExecDestroy};
}

// Makes `waiter` wait for what `other` has been given so far.
inline void WaitFor(cudaStream_t other, cudaStream_t waiter) {
  const auto event = NewEvent();
  Must(cudaEventRecord(event, other));
  Must(cudaStreamWaitEvent(waiter, event, 0));
}

}  // namespace peertrain::test
