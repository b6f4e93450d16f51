// What the library's CUDA module offers. Neither side shows the other a CUDA or Abseil type.
#pragma once

#include <memory>
#include <string>

#include "device/device.h"

struct CUstream_st;
struct cublasContext;

namespace peertrain {

// One GPU, with the stream and the cuBLAS handle on which a worker computes.
class Gpu {
 public:
  virtual ~Gpu() = default;

  virtual int runtime_version() const = 0;
  virtual CUstream_st* stream() const = 0;
  virtual cublasContext* cublas() const = 0;

  // The protocol's memory and kernels for one job. It must not outlive this.
  virtual std::unique_ptr<Device> MakeDevice() = 0;

  // The same GPU with a stream that must outlive the result, and a new handle. Null, and the
  // `problem`, when the stream is another GPU's or a call fails.
  virtual std::unique_ptr<Gpu> WithStream(CUstream_st* stream, std::string& problem) const = 0;
};

inline constexpr char kCudaModule[] = "libpeertrain_cuda.so";

// The module's entry. It makes GPU `id` this thread's current one, and touches no other. Null, and
// the `problem` with its mend, when the driver is too old or the module has no code for that GPU.
using OpenGpu = std::unique_ptr<Gpu>(int id, std::string& problem);

}  // namespace peertrain
