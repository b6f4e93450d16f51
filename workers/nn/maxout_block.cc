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

void MaxoutBlock::Forward(ParamValues& params, ConstMatrix x, ConstMatrix residual, Dropout dropout,
                          Matrix y, Saved& saved) const {
  saved.x = x;
  saved.dropout = dropout;
  const Matrix largest = saved.normalized.Resize(x.rows, units_);
  device_.Maxout(Tensors(params.Values(weights_), params.Values(bias_)), x, largest,
                 saved.winners.Resize(x.rows, units_));
  device_.Normalize({params.Values(gain_), params.Values(shift_)}, largest,
                    saved.scales.Resize(x.rows).data, dropout, residual, y);
}

void MaxoutBlock::Backward(ParamGradients& params, const Saved& saved, ConstMatrix dy, Matrix dx,
                           Buffer<float>& scratch) const {
  const Matrix d_largest = scratch.Resize(dy.rows, units_);
  device_.NormalizeBackward({params.Values(gain_), params.Values(shift_)}, saved.normalized.view(),
                            saved.scales.data(), saved.dropout, dy,
                            {params.Gradient(gain_), params.Gradient(shift_)}, d_largest);
  device_.MaxoutBackward(Tensors(params.Values(weights_), params.Values(bias_)), saved.x,
                         saved.winners.view(), d_largest,
                         Tensors(params.Gradient(weights_), params.Gradient(bias_)), dx);
  for (const Param param : {weights_, bias_, gain_, shift_}) params.Push(param);
}

}  // namespace peertrain::trainer
