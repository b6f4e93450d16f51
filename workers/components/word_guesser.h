#pragma once

#include <span>
#include <vector>

#include "components/head.h"
#include "nn/linear.h"
#include "nn/maxout_block.h"
#include "schema/model_spec.h"

namespace peertrain::trainer {

// The encoder's input for the doc at `place` in a pass. Of the 15% of its words that are to be
// guessed, most become `mask`, a tenth another word of the doc, and a tenth stay.
void MaskWords(std::span<const WordId> doc, size_t place, WordId mask, Random random,
               std::vector<WordId>& masked);

// spaCy's pretraining objectives: it guesses each masked word's outer bytes, or its static vector.
// spaCy computes the guesses of all words and drops the others' gradient; they are left out here.
class WordGuesser final : public Head {
 public:
  WordGuesser(Device& device, Model& model, const ModelSpec& pipeline, const HeadSpec& spec,
              const WordTable& words);

  void LayOut(const DocRows& docs, Random random, HeadLayout& layout) override;
  void LayOutBlank(int64_t rows, HeadLayout& layout) const override;
  void Upload(const HeadLayout& layout) override;
  void Train(const HeadPass& pass) override;
  // Its guesses serve only training.
  void Predict(ParamValues&, ConstMatrix, DocRows&, std::span<Prediction>) override {}

 private:
  static constexpr int kByteValues = 256;

  bool guesses_bytes() const { return spec_.target == PretrainingSpec::Target::kCharacters; }
  int outputs() const { return guesses_bytes() ? spec_.characters * kByteValues : vectors_.width; }
  // False if the word has none.
  bool AddTarget(WordId word, HeadLayout& layout) const;
  void PadTargets(int64_t words, HeadLayout& layout) const;

  Device& device_;
  const WordTable& words_;
  PretrainingSpec spec_;
  VectorsSpec vectors_;
  int key_column_;
  int bytes_column_;
  MaxoutBlock hidden_;
  Linear output_;

  LookupBuffer masked_{device_};
  Buffer<int32_t> bytes_{device_};
  Buffer<float> targets_{device_};
  Buffer<float> inputs_{device_};
  Buffer<float> d_inputs_{device_};
  MaxoutBlock::Saved hidden_saved_{device_};
  Buffer<float> hidden_values_{device_};
  Buffer<float> d_hidden_{device_};
  Buffer<float> guesses_{device_};
};

}  // namespace peertrain::trainer
