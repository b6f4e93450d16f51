#pragma once

#include <optional>
#include <vector>

#include "components/bag_of_words.h"
#include "components/head.h"
#include "nn/linear.h"
#include "nn/maxout_block.h"
#include "schema/model_spec.h"

namespace peertrain::trainer {

// spaCy's three text classifiers. Each sums up a doc, and then scores the summary:
//   kBow        activate(bag of words)
//   kMean       activate(output(mean of the words' vectors))
//   kEnsemble   activate(output(activate(bag of words) | v + hidden(v))), where v is the mean of
//               the words' vectors under attention
// A summary is made of sums, so a doc of any length can be predicted in parts.
class TextCategorizer final : public Head {
 public:
  TextCategorizer(Device& device, Model& model, const ModelSpec& pipeline, const HeadSpec& spec,
                  const WordTable& words, ParamOptions table_options);

  void LayOut(const DocRows& docs, Random random, HeadLayout& layout) override;
  void LayOutBlank(int64_t rows, HeadLayout& layout) const override;
  void Upload(const HeadLayout& layout) override;
  void Train(const HeadPass& pass) override;
  void Predict(ParamValues& params, ConstMatrix x, DocRows& docs,
               std::span<Prediction> predictions) override;
  void FinishPredicting(ParamValues& params, std::span<Prediction> predictions) override;
  void RehearseDownloads() override { summaries_.Download(host_values_); }

 private:
  // FinishPredicting scores so many docs at a time.
  static constexpr int64_t kScoredDocs = 256;

  void LayOutParts(const DocRows& docs, HeadLayout& layout);
  // False if the doc has nothing to learn from.
  bool FillTargets(const Doc& doc, std::span<float> targets) const;

  // Fills summaries_ and means_. The bag of words has its bias only in training.
  void Summarize(ParamValues& params, ConstMatrix x, bool training);
  void SummarizeBackward(const HeadPass& pass, Matrix d_summaries);
  // Works in the memory of summaries_.
  Matrix Score(ParamValues& params, Dropout dropout);
  Matrix ScoreBackward(ParamGradients& params, Matrix d_scores);

  Pooling pooling() const;
  Activation BowActivation() const {
    return spec_.bow.exclusive ? Activation::kSoftmax : Activation::kLogistic;
  }
  // A summary's two parts, either of which may be empty.
  int bow_cols() const { return bow_ ? labels_ : 0; }
  int summary_cols() const { return bow_cols() + width_; }
  Matrix BowOf(Matrix summaries) const { return summaries.Cols(0, bow_cols()); }
  Matrix MeanOf(Matrix summaries) const { return summaries.Cols(bow_cols(), width_); }

  Device& device_;
  TextcatSpec spec_;
  bool unlisted_are_unknown_;
  int labels_;
  int width_;
  int margin_;
  std::optional<BagOfWords> bow_;
  std::optional<Param> query_;
  std::optional<MaxoutBlock> hidden_;
  std::optional<Linear> output_;

  // While predicting. For each doc: its summary, with the mean not yet divided, and its weight.
  std::vector<double> sums_;
  HeadLayout slice_;
  std::vector<float> host_values_;
  std::vector<float> host_totals_;

  int64_t docs_ = 0;
  Buffer<int32_t> ranges_{device_};
  Buffer<float> targets_{device_};
  Buffer<float> logits_{device_};
  Buffer<float> d_logits_{device_};
  Buffer<float> totals_{device_};
  Buffer<float> summaries_{device_};
  Buffer<float> d_summaries_{device_};
  // Where a frozen encoder's gradient goes.
  Buffer<float> unused_dx_{device_};
  // Part of summaries_, unless the ensemble overwrites that before a backward pass.
  Matrix means_;
  Buffer<float> kept_means_{device_};
  MaxoutBlock::Saved hidden_saved_{device_};
  Buffer<float> scores_{device_};
};

}  // namespace peertrain::trainer
