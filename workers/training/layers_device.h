#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "components/pipeline_model.h"
#include "nn/gpu_device.h"
#include "peertrain/worker_device.h"
#include "training/micro_batches.h"

namespace peertrain::trainer {

// CUDA takes memory of its own for graphs, and for kernels when they first run.
inline constexpr int64_t kCudaHeadroom = int64_t{256} << 20;

struct ComputeOptions {
  Precision precision = Precision::kFp32;
  bool graphs = true;
};

// The layers' kernels, on the device that a worker is bound to.
class LayersDevice {
 public:
  // InvalidArgument for a precision that the device lacks, or a module that cannot be loaded.
  static absl::StatusOr<LayersDevice> Open(const WorkerDevice& where, int threads,
                                           const ComputeOptions& options, bool for_transformer);

  Device& device() const { return *device_; }
  // Null on a CPU.
  GpuDevice* gpu() const { return gpu_; }
  // Whether all has gone well up to the last wait for the device.
  absl::Status status() const;

  // On a GPU, takes all the memory that `network` will ever need, and returns its bytes. The
  // refusal gives the bytes needed, with `other_bytes` that must stay free, and a size that would
  // fit.
  absl::StatusOr<int64_t> Reserve(PipelineModel& network, const PassSizes& sizes,
                                  int64_t other_bytes);

 private:
  explicit LayersDevice(WorkerDevice where) : where_(std::move(where)) {}

  // First, since the device uses its stream to the end.
  WorkerDevice where_;
  std::unique_ptr<Device> device_;
  GpuDevice* gpu_ = nullptr;
};

}  // namespace peertrain::trainer
