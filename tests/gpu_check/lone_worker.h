#pragma once

#include <memory>
#include <string>
#include <vector>

#include "device/device.h"
#include "nn/params.h"
#include "peertrain/model.h"

namespace peertrain::gpu_check {

// What the library does for a job of one worker, without the protocol: it holds the parameters on
// the library's device, clips each tensor's gradient, and steps with spaCy's default Adam.
class LoneWorker : public trainer::ParamGradients {
 public:
  LoneWorker(std::unique_ptr<Device> device, const Model& model, double learn_rate);

  std::string failure() const { return device_->failure(); }

  void BeginBatch();
  const float* Values(Param param) override { return values_.get() + offsets_[param.index]; }
  float* Gradient(Param param) override { return gradients_.get() + offsets_[param.index]; }
  // The layers hold their kernels back, so PushAll does this for them.
  void Push(Param) override {}
  // Call it once the layers' kernels are in the stream.
  void PushAll();
  // Waits for the batch, and starts the update. False if a gradient is not finite.
  [[nodiscard]] bool Step();

  std::vector<float> DownloadValues();

 private:
  Region GradientOf(int tensor) { return {Gradient({tensor}), sizes_[tensor]}; }
  StepRule NextRule();

  std::unique_ptr<Device> device_;
  double learn_rate_;
  int64_t steps_ = 0;
  std::vector<int64_t> offsets_;
  std::vector<int64_t> sizes_;
  int64_t floats_ = 0;
  DeviceFloats values_;
  DeviceFloats gradients_;
  DeviceFloats state_;
  // One for each tensor.
  std::vector<double> sums_of_squares_;
  // One of each for each chunk.
  std::vector<int> tensors_;
  std::vector<Addend> addends_;
  std::vector<ChunkWork> chunks_;
};

}  // namespace peertrain::gpu_check
