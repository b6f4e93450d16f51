#pragma once

#include <optional>

#include "components/encoder.h"
#include "components/span_pieces.h"
#include "nn/transformer.h"
#include "schema/model_spec.h"

namespace peertrain::trainer {

// spacy-transformers' TransformerModel and the pooling after it: a word's vector is made of its
// pieces' last hidden states.
//
// Spans go through the transformer in packs of at most the budget's rows. Where a pass has more
// than one pack, Backward computes all but the last again, so only the words' vectors grow with it.
class TransformerEncoder final : public Encoder {
 public:
  // Of pipeline.encoders[index]. The budget's rows are raised to the most pieces of one span.
  TransformerEncoder(Device& device, Model& model, const ModelSpec& pipeline, int index,
                     const WordTable& words, ParamOptions table_options, TransformerBudget budget);

  // In all of its spans.
  int64_t CountPieces(const Doc& doc);

  void LayOut(const TokenRows& rows, const DocRows& docs, int64_t words, const WordDropout& hidden,
              EncoderLayout& layout) override;
  void LayOutBlank(int64_t rows, EncoderLayout& layout) const override;
  void Upload(const EncoderLayout& layout) override { layout_ = &layout; }

  // The dropout is the model's own, as in spaCy.
  ConstMatrix Forward(ParamValues& params, Lookups slots, float dropout, Random random) override;
  Matrix OutputGradient() override { return gradient_.Resize(pooled_.view().rows, width()); }
  void Backward(ParamGradients& params) override;
  ConstMatrix Predict(ParamValues& params, Lookups slots) override;

 private:
  int64_t width() const { return spec_.shape.width; }
  void BeginPack(EncoderLayout& layout) const;
  void AddSpan(const DocPart& part, TokenRange span, EncoderLayout& layout);
  void WeighPieces(int64_t rows, EncoderLayout& layout) const;
  ConstMatrix RunPack(ParamValues& params, size_t pack);
  ConstMatrix PoolPacks(ParamValues& params);

  Device& device_;
  TransformerSpec spec_;
  int64_t pack_rows_;
  SpanSplitter splitter_;
  Transformer transformer_;

  const EncoderLayout* layout_ = nullptr;
  // Set in training.
  std::optional<Random> random_;
  // Of one pack.
  LookupBuffer ids_{device_};
  LookupBuffer positions_{device_};
  Buffer<int32_t> starts_{device_};
  SparseRowsBuffer pooling_{device_};
  // For each output row.
  Buffer<float> pooled_{device_};
  Buffer<float> gradient_{device_};
};

}  // namespace peertrain::trainer
