#pragma once

#include <string>

#include "nn/device.h"
#include "nn/params.h"

namespace peertrain::trainer {

// y = x W + b
//   x: [rows, inputs]   W: [inputs, outputs]   b: [outputs]   y: [rows, outputs]
class Linear {
 public:
  Linear(Device& device, Model& model, const std::string& name, int inputs, int outputs,
         Initializer initializer);

  void Forward(ParamValues& params, ConstMatrix x, Matrix y) const;
  // Takes the forward pass's x. dx may have no data, when nothing below is trained.
  void Backward(ParamGradients& params, ConstMatrix x, ConstMatrix dy, Matrix dx,
                Write write = Write::kOverwrite) const;

  ConstMatrix Weights(ParamValues& params) const {
    return {params.Values(weights_), inputs_, outputs_};
  }
  const float* Bias(ParamValues& params) const { return params.Values(bias_); }

 private:
  Device& device_;
  int inputs_;
  int outputs_;
  Param weights_;
  Param bias_;
};

}  // namespace peertrain::trainer
