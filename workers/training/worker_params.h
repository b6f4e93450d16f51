// The library's views of the parameters, as the layers want them.
#pragma once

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

// In the memory of the worker's device.
class PauseParams : public ParamValues {
 public:
  explicit PauseParams(Pause& pause) : pause_(pause) {}

  const float* Values(Param param) override { return pause_.Pull(param).data(); }

 private:
  Pause& pause_;
};

class HostPauseParams : public ParamValues {
 public:
  explicit HostPauseParams(Pause& pause) : pause_(pause) {}

  const float* Values(Param param) override { return pause_.PullToHost(param).data(); }

 private:
  Pause& pause_;
};

}  // namespace peertrain::trainer
