// What the layers' CUDA module offers.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "nn/device.h"
#include "nn/precision.h"

struct CUstream_st;
struct cublasContext;

namespace peertrain::trainer {

// Of the GPUs that have it, as in sm_80.
constexpr int FirstArchitectureWith(Precision precision) {
  return precision == Precision::kFp32 ? 0 : 80;
}

struct GpuOptions {
  // A worker's GPU, which must be the calling thread's current one. They must outlive the device.
  CUstream_st* stream = nullptr;
  cublasContext* cublas = nullptr;
  Precision precision = Precision::kFp32;
  // Whether calls that repeat are replayed as CUDA graphs. The results are the same either way.
  bool graphs = true;
};

struct GpuMemory {
  // What the device holds, or would hold if all its allocations had succeeded.
  int64_t needed_bytes = 0;
  // Those that it holds, and those that are free on the GPU.
  int64_t available_bytes = 0;
};

class GpuDevice : public Device {
 public:
  // The first failure, or empty. After one, calls do nothing and Download writes zeros.
  virtual std::string failure() const = 0;

  // Makes the allocations of `calls` but runs none of their kernels. Allocations that fail are
  // only counted: the device is of no further use if it needed more than was available.
  virtual GpuMemory Rehearse(const std::function<void()>& calls) = 0;
  // Uploads that come to at most `bytes` between two Downloads will neither wait nor allocate.
  virtual void ReserveUploads(int64_t bytes) = 0;

  // The GPU's time from start to end of each Submit's kernels, up to the last Download. Without
  // graphs it includes the gaps between them.
  virtual double busy_seconds() const = 0;
};

inline constexpr char kLayersModule[] = "libpeertrain_cuda_layers.so";

// The module's entry.
using MakeGpuDevice = std::unique_ptr<GpuDevice>(const GpuOptions& options);

}  // namespace peertrain::trainer
