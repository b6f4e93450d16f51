#pragma once

#include "components/batch_layout.h"
#include "components/head.h"
#include "components/token_rows.h"
#include "components/word_dropout.h"
#include "nn/params.h"

namespace peertrain::trainer {

// Gives each token a vector, in its context. The layouts are filled on the host.
class Encoder {
 public:
  virtual ~Encoder() = default;

  // `rows` and `docs` tell of the same tokens. What depends on the distinct words is padded to
  // `words` of them.
  virtual void LayOut(const TokenRows& rows, const DocRows& docs, int64_t words,
                      const WordDropout& hidden, EncoderLayout& layout) = 0;
  // The largest that LayOut can make of as many rows, with only its sizes right.
  virtual void LayOutBlank(int64_t rows, EncoderLayout& layout) const = 0;
  // For the calls below, during which the layout must hold still.
  virtual void Upload(const EncoderLayout& layout) = 0;

  // `slots` is BatchLayout::slots on the device, with some rows, and must hold still until
  // Backward. The result has the output rows, and is valid until the next call.
  virtual ConstMatrix Forward(ParamValues& params, Lookups slots, float dropout, Random random) = 0;
  // Where the gradient of Forward's result must be written before Backward.
  virtual Matrix OutputGradient() = 0;
  // Pushes all of its parameters.
  virtual void Backward(ParamGradients& params) = 0;

  // Forward with no dropout, keeping nothing.
  virtual ConstMatrix Predict(ParamValues& params, Lookups slots) = 0;
};

}  // namespace peertrain::trainer
