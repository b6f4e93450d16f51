#include "nn/maxout_block.h"

#include <cmath>

namespace peertrain::trainer {
namespace {

// Like spaCy's, it takes no account of the number of inputs.
Initializer MaxoutUniform(int units, int pieces) {
  const float limit = std::sqrt(6.0f / static_cast<float>(units + pieces));
  return Uniform(-limit, limit);
}

}  // namespace

MaxoutBlock::MaxoutBlock(Device& device, Model& model, const std::string& name, int inputs,
                         int units, int pieces)
    : device_(device),
      inputs_(inputs),
      units_(units),
      pieces_(pieces),
      weights_(model.Add({name, "W"}, {units, pieces, inputs}, MaxoutUniform(units, pieces))),
      bias_(model.Add({name, "b"}, {units, pieces}, Constant(0))),
      gain_(model.Add({name + ".norm", "G"}, {units}, Constant(1))),
      shift_(model.Add({name + ".norm", "b"}, {units}, Constant(0))) {}

BlockTensors<const float> MaxoutBlock::Values(ParamValues& params) const {
  return Tensors(params.Values(weights_), params.Values(bias_), params.Values(gain_),
                 params.Values(shift_));
}

void MaxoutBlock::Forward(ParamValues& params, ConstMatrix x, ConstMatrix residual, Dropout dropout,
                          Matrix y, Saved& saved) const {
  saved.x = x;
  saved.dropout = dropout;
  saved.winners.Resize(x.rows, units_);
  saved.normalized.Resize(x.rows, units_);
  saved.scales.Resize(x.rows);
  device_.MaxoutBlock(Values(params), x, residual, dropout, saved.trace(), y);
}

void MaxoutBlock::Backward(ParamGradients& params, const Saved& saved, ConstMatrix dy,
                           Matrix dx) const {
  const BlockTensors<float> gradients = Tensors(params.Gradient(weights_), params.Gradient(bias_),
                                                params.Gradient(gain_), params.Gradient(shift_));
  device_.MaxoutBlockBackward(Values(params), saved.x, saved.dropout, saved.trace(), dy, gradients,
                              dx);
  for (const Param param : {weights_, bias_, gain_, shift_}) params.Push(param);
}

}  // namespace peertrain::trainer
