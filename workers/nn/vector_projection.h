#pragma once

#include <string>
#include <vector>

#include "nn/buffer.h"
#include "nn/params.h"

namespace peertrain::trainer {

// spaCy's StaticVectors: y = dropout(v Wᵀ), where the vectors v are inputs and never trained.
//   v: [words, inputs]   W: [outputs, inputs]   y: [words, outputs]
class VectorProjection {
 public:
  VectorProjection(Device& device, Model& model, const std::string& name, int inputs, int outputs);

  // Takes v to the device, for the calls below.
  void Upload(const std::vector<float>& vectors);
  void Forward(ParamValues& params, Dropout dropout, Matrix y);
  void Backward(ParamGradients& params, ConstMatrix dy);

 private:
  Device& device_;
  int inputs_;
  int outputs_;
  Param weights_;
  Dropout dropout_;
  Buffer<float> vectors_{device_};
  // Gathering each row from itself applies the dropout.
  std::vector<int32_t> host_rows_;
  Buffer<int32_t> rows_{device_};
  Buffer<float> before_dropout_{device_};
};

}  // namespace peertrain::trainer
