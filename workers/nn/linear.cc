#include "nn/linear.h"

#include <utility>

namespace peertrain::trainer {

Linear::Linear(Device& device, Model& model, const std::string& name, int inputs, int outputs,
               Initializer initializer)
    : device_(device),
      inputs_(inputs),
      outputs_(outputs),
      weights_(model.Add({name, "W"}, {inputs, outputs}, std::move(initializer))),
      bias_(model.Add({name, "b"}, {outputs}, Constant(0))) {}

void Linear::Forward(ParamValues& params, ConstMatrix x, Matrix y) const {
  device_.FillRows(Bias(params), y);
  device_.Multiply(Product::kAB, x, Weights(params), Write::kAdd, y);
}

void Linear::Backward(ParamGradients& params, ConstMatrix x, ConstMatrix dy, Matrix dx,
                      Write write) const {
  const Matrix d_weights{params.Gradient(weights_), inputs_, outputs_};
  device_.Multiply(Product::kAtB, x, dy, Write::kAdd, d_weights);
  device_.AddColumnSums(dy, params.Gradient(bias_));
  if (dx.data != nullptr) device_.Multiply(Product::kABt, dy, Weights(params), write, dx);
  params.Push(weights_);
  params.Push(bias_);
}

}  // namespace peertrain::trainer
