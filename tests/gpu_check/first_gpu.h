#pragma once

#include <memory>
#include <string>
#include <vector>

#include "device/gpu.h"
#include "gpu_check/find_gpus.h"
#include "nn/gpu_device.h"

namespace peertrain::gpu_check {

// The first visible GPU, with both modules loaded.
class FirstGpu {
 public:
  // Null, and the `problem` with its mend, when it cannot be used.
  static std::unique_ptr<FirstGpu> Open(std::string& problem);

  const FoundGpu& info() const { return info_; }
  int runtime_version() const { return gpu_->runtime_version(); }
  // Those that it has hardware for.
  std::vector<trainer::Precision> precisions() const;

  // Neither may outlive this.
  std::unique_ptr<Device> MakeLibraryDevice() const { return gpu_->MakeDevice(); }
  std::unique_ptr<trainer::GpuDevice> MakeLayersDevice(trainer::Precision precision,
                                                       bool graphs) const {
    return make_layers_({gpu_->stream(), gpu_->cublas(), precision, graphs});
  }

 private:
  FoundGpu info_;
  std::unique_ptr<Gpu> gpu_;
  trainer::MakeGpuDevice* make_layers_ = nullptr;
};

}  // namespace peertrain::gpu_check
