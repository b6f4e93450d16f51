// The library's views of the parameters, as the layers want them.
#pragma once

#include "nn/params.h"
#include "peertrain/worker.h"

namespace peertrain::trainer {

class BatchParams : public ParamGradients {
 public:
  // A gradient is complete, and so can travel, only in a batch's last micro-batch.
  BatchParams(Batch& batch, bool last_pass) : batch_(batch), last_pass_(last_pass) {}

  const float* Values(Param param) override { return batch_.Pull(param).data(); }
  float* Gradient(Param param) override { return batch_.Gradient(param).data(); }
  void Push(Param param) override {
    if (last_pass_) batch_.Push(param);
  }

 private:
  Batch& batch_;
  bool last_pass_;
};

class PauseParams : public ParamValues {
 public:
  explicit PauseParams(Pause& pause) : pause_(pause) {}

  const float* Values(Param param) override { return pause_.Pull(param).data(); }

 private:
  Pause& pause_;
};

}  // namespace peertrain::trainer
