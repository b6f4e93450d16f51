#pragma once

#include <vector>

#include "components/batch_layout.h"
#include "components/token_rows.h"
#include "nn/hash_embed.h"
#include "nn/maxout_block.h"
#include "nn/window_encoder.h"
#include "schema/model_spec.h"

namespace peertrain::trainer {

// spaCy's MultiHashEmbed and MaxoutWindowEncoder: a vector for each token, in its context.
class Tok2Vec {
 public:
  Tok2Vec(Device& device, Model& model, const ModelSpec& spec, const WordTable& words,
          ParamOptions table_options);

  // The context that TokenRows must give.
  int margin() const { return encoder_.margin(); }

  // On the host: fills in the lookups of the layout's tables and slots.
  void LayOut(const TokenRows& rows, BatchLayout& layout) const;
  // Takes those to the device, for the calls below. There must be some rows.
  void Upload(const BatchLayout& layout);

  // A row for each of the layout's tokens. Valid until the next call.
  ConstMatrix Forward(ParamValues& params, float dropout, Random random);
  // Where the gradient of Forward's result must be written before Backward.
  Matrix OutputGradient();
  void Backward(ParamGradients& params);

  // Forward with no dropout, keeping nothing.
  ConstMatrix Predict(ParamValues& params);

 private:
  Matrix Embed(ParamValues& params, float dropout, Random random);
  void EmbedBackward(ParamGradients& params, ConstMatrix d_embedded);

  Device& device_;
  const WordTable& words_;
  int width_;
  std::vector<HashEmbed> tables_;
  MaxoutBlock mix_;
  WindowEncoder encoder_;

  // By table.
  std::vector<LookupBuffer> lookups_;
  MaxoutBlock::Saved mix_saved_{device_};
  Dropout mix_dropout_;
  // A row for each distinct word. Backward overwrites `mixed_` with its gradient.
  Buffer<float> concatenated_{device_};
  Buffer<float> mixed_{device_};
  Buffer<float> d_concatenated_{device_};
  // A row for each of the layout's slots.
  LookupBuffer slots_{device_};
  Buffer<float> embedded_{device_};
  Buffer<float> gradient_{device_};
};

}  // namespace peertrain::trainer
