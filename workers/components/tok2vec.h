#pragma once

#include <optional>
#include <vector>

#include "components/encoder.h"
#include "nn/hash_embed.h"
#include "nn/maxout_block.h"
#include "nn/vector_projection.h"
#include "nn/window_encoder.h"
#include "schema/model_spec.h"

namespace peertrain::trainer {

// spaCy's MultiHashEmbed and MaxoutWindowEncoder.
class Tok2Vec final : public Encoder {
 public:
  // Of pipeline.encoders[index]. TokenRows must have the pipeline's margin.
  Tok2Vec(Device& device, Model& model, const ModelSpec& pipeline, int index,
          const WordTable& words, ParamOptions table_options);

  void LayOut(const TokenRows& rows, const DocRows& docs, int64_t words, const WordDropout& hidden,
              EncoderLayout& layout) override;
  void LayOutBlank(int64_t words, EncoderLayout& layout) const override;
  void Upload(const EncoderLayout& layout) override;

  ConstMatrix Forward(ParamValues& params, Lookups slots, float dropout, Random random) override;
  Matrix OutputGradient() override;
  void Backward(ParamGradients& params) override;
  ConstMatrix Predict(ParamValues& params, Lookups slots) override;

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
  // By table.
  std::vector<bool> names_word_;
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
