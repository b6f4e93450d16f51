#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "peertrain/export.h"
#include "peertrain/placement.h"

// What cudaStream_t and cublasHandle_t point to, so that no CUDA header is needed here.
struct CUstream_st;
struct cublasContext;

namespace peertrain {

class Actor;
class Gpu;

struct GpuInfo {
  // Its number among those that CUDA_VISIBLE_DEVICES leaves, as cudaSetDevice takes it.
  int id = 0;
  std::string name;
  // As nvidia-smi -L prints it.
  std::string uuid;
  int64_t memory_bytes = 0;
  // 90 for sm_90.
  int architecture = 0;
};

// What the driver says. Asking opens no context, and loads neither a module nor cuBLAS.
struct GpuSurvey {
  // The newest CUDA that the driver runs, such as 13000 for 13.0; 0 without a driver.
  int driver_version = 0;
  std::vector<GpuInfo> gpus;
  // Why there are no GPUs, and what would mend it.
  std::string problem;
  std::string remedy;
  // Whether the problem is a driver that fails, rather than the lack of a driver or of a GPU.
  bool broken = false;
};
PEERTRAIN_EXPORT GpuSurvey SurveyGpus();

// What a program has code for.
enum class Runs { kOnGpu, kOnGpuOrCpu };

// The GPU that WorkerDevice::Bind would take for kOnGpuOrCpu, or none for the CPU. It opens
// nothing, so it serves a framework that drives the GPU itself.
PEERTRAIN_EXPORT absl::StatusOr<std::optional<GpuInfo>> GpuFor(const Placement& placement);

// Where a worker computes: the CPU by default, or one GPU. Give it to JobOptions::device. Copies
// share the GPU's stream and handle, which last as long as any copy or Worker.
class PEERTRAIN_EXPORT WorkerDevice {
 public:
  // Takes the GPU that Placement::gpus and the local rank pick, and makes it this thread's current
  // one. No other GPU gets a context. It is the CPU only with kOnGpuOrCpu, and only when the CPU
  // was asked for, or nothing was and there is no GPU. InvalidArgument says why a GPU cannot be
  // had.
  static absl::StatusOr<WorkerDevice> Bind(const Placement& placement, Runs runs);

  bool is_gpu() const { return gpu_ != nullptr; }
  // "cpu", or such as "gpu 2 (NVIDIA H100)".
  const std::string& name() const { return name_; }
  // Why Bind chose the CPU; otherwise empty.
  const std::string& why_cpu() const { return why_cpu_; }
  // For users, when GPUs are shared or left idle; otherwise empty. The same on a host's workers.
  const std::string& warning() const { return warning_; }

  // The rest require is_gpu().
  const GpuInfo& gpu() const { return info_; }
  // The version of the CUDA runtime that the module was built with, as in GpuSurvey.
  int runtime_version() const;
  // Do all work on a Batch's or Pause's views in this stream, or make it wait for that work before
  // Push and before the callback returns. The library adds to it only within calls from that
  // thread.
  CUstream_st* stream() const;
  // Set to stream(), with a workspace of its own, so that its results are the same in every run.
  // cublasSetStream would drop that workspace.
  cublasContext* cublas() const;

  // The same GPU, but working in a stream of yours, which must outlive the result and its Workers.
  // InvalidArgument on the CPU.
  absl::StatusOr<WorkerDevice> WithStream(CUstream_st* stream) const;

  // Compares the library's own kernels with plain arithmetic, on the CPU too. Names one that fails.
  absl::Status CheckKernels() const;

 private:
  friend class Actor;

  std::string name_ = "cpu";
  std::string why_cpu_;
  std::string warning_;
  GpuInfo info_;
  std::shared_ptr<Gpu> gpu_;
};

}  // namespace peertrain
