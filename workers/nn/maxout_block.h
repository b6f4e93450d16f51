#pragma once

#include <string>

#include "nn/buffer.h"
#include "nn/device.h"
#include "nn/params.h"

namespace peertrain::trainer {

// y = residual + dropout(layer_norm(maxout(x)))
//   x: [rows, inputs]   W: [units, pieces, inputs]   y, residual: [rows, units]
class MaxoutBlock {
 public:
  // What Forward hands to Backward.
  struct Saved {
    explicit Saved(Device& device) : normalized(device), scales(device), winners(device) {}

    BlockTrace trace() const { return {winners.view(), normalized.view(), scales.data()}; }

    ConstMatrix x;
    Dropout dropout;
    Buffer<float> normalized;
    Buffer<float> scales;
    Buffer<int32_t> winners;
  };

  MaxoutBlock(Device& device, Model& model, const std::string& name, int inputs, int units,
              int pieces);

  // `residual` may have no data. y may overwrite x and `residual` when no Backward follows.
  void Forward(ParamValues& params, ConstMatrix x, ConstMatrix residual, Dropout dropout, Matrix y,
               Saved& saved) const;
  // Adds to dx, which may share memory with dy. The residual's gradient is dy itself, and is left
  // to the caller.
  void Backward(ParamGradients& params, const Saved& saved, ConstMatrix dy, Matrix dx) const;

 private:
  template <typename T>
  BlockTensors<T> Tensors(T* weights, T* bias, T* gain, T* shift) const {
    return {{{weights, int64_t{units_} * pieces_, inputs_}, bias, pieces_}, {gain, shift}};
  }
  BlockTensors<const float> Values(ParamValues& params) const;

  Device& device_;
  int inputs_;
  int units_;
  int pieces_;
  Param weights_;
  Param bias_;
  Param gain_;
  Param shift_;
};

}  // namespace peertrain::trainer
