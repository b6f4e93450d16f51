// The library's views of the parameters, as the layers want them.
#pragma once

#include <vector>

#include "nn/buffer.h"
#include "nn/device.h"
#include "nn/params.h"
#include "peertrain/worker.h"

namespace peertrain::trainer {

class BatchParams : public ParamGradients {
 public:
  // Without `push`, gradients wait for the end of the batch.
  BatchParams(Batch& batch, Device& device, bool push)
      : batch_(batch), device_(device), push_(push) {}

  const float* Values(Param param) override { return batch_.Pull(param).data(); }
  float* Gradient(Param param) override { return batch_.Gradient(param).data(); }
  void Push(Param param) override {
    if (!push_) return;
    device_.Submit();
    status_.Update(batch_.Push(param));
  }

  // The first push that failed.
  const absl::Status& status() const { return status_; }

 private:
  Batch& batch_;
  Device& device_;
  bool push_;
  absl::Status status_;
};

// What is evaluated and saved in a pause: the latest values, or their running averages.
class PauseWeights {
 public:
  PauseWeights(Device& device, bool averaged) : device_(device), averaged_(averaged) {}

  // The two views are valid until the pause ends.
  absl::Status Read(Pause& pause);
  ParamValues& on_device() { return on_device_; }
  ParamValues& on_host() { return on_host_; }

 private:
  class Pointers : public ParamValues {
   public:
    const float* Values(Param param) override { return by_index[param.index]; }

    std::vector<const float*> by_index;
  };

  Device& device_;
  bool averaged_;
  Pointers on_device_;
  Pointers on_host_;
  // By Param::index. The second only on a GPU.
  std::vector<std::vector<float>> averages_;
  std::vector<Buffer<float>> uploaded_;
};

}  // namespace peertrain::trainer
