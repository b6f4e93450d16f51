#pragma once

#include <optional>
#include <vector>

#include "components/batch_layout.h"
#include "components/token_rows.h"
#include "nn/hash_embed.h"
#include "nn/maxout_block.h"
#include "nn/vector_projection.h"
#include "nn/window_encoder.h"
#include "schema/model_spec.h"

namespace peertrain::trainer {

// spaCy's MultiHashEmbed and MaxoutWindowEncoder: a vector for each token, in its context.
class Tok2Vec {
 public:
  // Of pipeline.encoders[index]. TokenRows must have the pipeline's margin.
  Tok2Vec(Device& device, Model& model, const ModelSpec& pipeline, int index,
          const WordTable& words, ParamOptions table_options);

  // On the host: the inputs of the distinct words, padded to `words` of them.
  void LayOut(const TokenRows& rows, int64_t words, EncoderLayout& layout) const;
  void LayOutBlank(int64_t words, EncoderLayout& layout) const;
  // Takes those to the device, for the calls below.
  void Upload(const EncoderLayout& layout);

  // `slots` is BatchLayout::slots on the device, with some rows, and must hold still until
  // Backward. The result has the output rows, and is valid until the next call.
  ConstMatrix Forward(ParamValues& params, Lookups slots, float dropout, Random random);
  // Where the gradient of Forward's result must be written before Backward.
  Matrix OutputGradient();
  void Backward(ParamGradients& params);

  // Forward with no dropout, keeping nothing.
  ConstMatrix Predict(ParamValues& params, Lookups slots);

 private:
  void LayOutVectors(const TokenRows& rows, int64_t words, std::vector<float>& vectors) const;
  Matrix Embed(ParamValues& params, Lookups slots, float dropout, Random random);
  void EmbedBackward(ParamGradients& params, ConstMatrix d_embedded);
  // Those that the mixing block takes: the tables' and then the static vector's.
  int inputs() const { return static_cast<int>(tables_.size()) + (projection_ ? 1 : 0); }

  Device& device_;
  const WordTable& words_;
  int width_;
  int rows_margin_;
  // Of the WordTable: by table, and for the static vectors' key.
  std::vector<int> columns_;
  int key_column_;
  VectorsSpec vectors_;
  bool unknown_takes_last_vector_;
  std::vector<HashEmbed> tables_;
  std::optional<VectorProjection> projection_;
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
  // A row for each of the slots.
  Lookups slots_;
  Buffer<float> embedded_{device_};
  Buffer<float> gradient_{device_};
};

}  // namespace peertrain::trainer
