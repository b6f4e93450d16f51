#include "nn/window_encoder.h"

#include <string>

namespace peertrain::trainer {

WindowEncoder::WindowEncoder(Device& device, Model& model, int width, int depth, int window,
                             int pieces, const std::string& prefix)
    : window_(window) {
  for (int i = 0; i < depth; ++i) {
    const std::string name = prefix + "encode." + std::to_string(i);
    layers_.push_back({MaxoutBlock(device, model, name, (2 * window + 1) * width, width, pieces),
                       MaxoutBlock::Saved(device), Buffer<float>(device)});
  }
}

ConstMatrix WindowEncoder::Forward(ParamValues& params, ConstMatrix x, float dropout,
                                   Random random) {
  for (size_t i = 0; i < layers_.size(); ++i) {
    Layer& layer = layers_[i];
    const ConstMatrix centres = x.Trim(window_);
    const Matrix y = layer.output.Resize(centres.rows, centres.cols);
    layer.block.Forward(params, x.Windows(window_), centres,
                        Dropout::EachElement(dropout, random.Fork(i)), y, layer.saved);
    x = y;
  }
  return x;
}

void WindowEncoder::Backward(ParamGradients& params, Matrix gradient) {
  for (int i = static_cast<int>(layers_.size()) - 1; i >= 0; --i) {
    // dy lies in the middle of dx, which is just where the residual would add it.
    const Matrix dx = gradient.Trim(i * window_);
    layers_[i].block.Backward(params, layers_[i].saved, dx.Trim(window_), dx.Windows(window_));
  }
}

ConstMatrix WindowEncoder::Predict(ParamValues& params, Matrix x) {
  for (const Layer& layer : layers_) {
    const Matrix centres = x.Trim(window_);
    layer.block.Forward(params, x.Windows(window_), centres, {}, centres, layers_[0].saved);
    x = centres;
  }
  return x;
}

}  // namespace peertrain::trainer
