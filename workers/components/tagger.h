#pragma once

#include <vector>

#include "components/head.h"
#include "nn/linear.h"
#include "schema/model_spec.h"

namespace peertrain::trainer {

// spaCy's Tagger architecture, which its morphologizer and senter use too: a softmax for each word.
class Tagger final : public Head {
 public:
  Tagger(Device& device, Model& model, const HeadSpec& spec, int width);

  void LayOut(const DocRows& docs, Random random, HeadLayout& layout) override;
  void LayOutBlank(int64_t rows, HeadLayout& layout) const override { layout.classes.resize(rows); }
  void Upload(const HeadLayout& layout) override { classes_.Upload(layout.classes); }
  void Train(const HeadPass& pass) override;
  void Predict(ParamValues& params, ConstMatrix x, DocRows& docs,
               std::span<Prediction> predictions) override;
  void RehearseDownloads() override { classes_.Download(best_); }

 private:
  Device& device_;
  WordTask task_;
  int labels_;
  float smoothing_;
  Linear output_;

  std::vector<int32_t> best_;
  // The right ones in training, and otherwise the best.
  Buffer<int32_t> classes_{device_};
  Buffer<float> scores_{device_};
};

}  // namespace peertrain::trainer
