#pragma once

#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <atomic>
#include <mutex>
#include <string>

namespace peertrain::cuda {

// The first failure on one device. Work on a GPU fails long after it was asked for, so its users
// go on as if all were well, and look here wherever they wait for a result. Thread-safe.
class Errors {
 public:
  bool ok() const { return !failed_.load(std::memory_order_acquire); }
  // Empty while ok().
  std::string message() const { return ok() ? "" : message_; }

  void Fail(const std::string& message) {
    const std::lock_guard lock(mutex_);
    if (!ok()) return;
    message_ = message;
    failed_.store(true, std::memory_order_release);
  }

  bool Check(cudaError_t status, const char* call) {
    if (status != cudaSuccess) FailCall(call, cudaGetErrorString(status));
    return status == cudaSuccess;
  }
  bool Check(cublasStatus_t status, const char* call) {
    if (status != CUBLAS_STATUS_SUCCESS) FailCall(call, cublasGetStatusString(status));
    return status == CUBLAS_STATUS_SUCCESS;
  }

 private:
  void FailCall(const std::string& call, const char* cause) {
    Fail(call.substr(0, call.find('(')) + " failed: " + cause);
  }

  std::mutex mutex_;
  std::atomic<bool> failed_ = false;
  std::string message_;
};

}  // namespace peertrain::cuda

// Makes a CUDA or cuBLAS call, unless an earlier one has failed. True if it succeeded.
#define PEERTRAIN_CUDA(errors, call) ((errors).ok() && (errors).Check((call), #call))
