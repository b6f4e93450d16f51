#pragma once

#include <string>
#include <vector>

#include "nn/buffer.h"
#include "nn/maxout_block.h"
#include "peertrain/random.h"

namespace peertrain::trainer {

// `depth` times: x[i] += block(x[i − window], ..., x[i + window]).
//
// A layer computes only the rows whose windows are whole, so the result is margin() rows shorter
// at either end, and any stretch of a text can be encoded alone given that much context.
class WindowEncoder {
 public:
  WindowEncoder(Device& device, Model& model, int width, int depth, int window, int pieces,
                const std::string& prefix = "");

  int margin() const { return static_cast<int>(layers_.size()) * window_; }

  // x must hold still until Backward. The result is valid until the next call.
  ConstMatrix Forward(ParamValues& params, ConstMatrix x, float dropout, Random random);
  // `gradient` has the shape of x. It comes in as the result's gradient between margins of zero,
  // and leaves as that of x.
  void Backward(ParamGradients& params, Matrix gradient);

  // Forward in place, with no dropout, keeping nothing.
  ConstMatrix Predict(ParamValues& params, Matrix x);

 private:
  struct Layer {
    MaxoutBlock block;
    MaxoutBlock::Saved saved;
    Buffer<float> output;
  };

  int window_;
  std::vector<Layer> layers_;
};

}  // namespace peertrain::trainer
