#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "components/batch_layout.h"
#include "nn/loss_sum.h"
#include "nn/params.h"
#include "schema/doc.h"

namespace peertrain::trainer {

// Tokens [begin, end) of a doc, which lie in consecutive output rows of the encoders.
struct DocPart {
  const Doc* doc = nullptr;
  // The doc's place among those of the call.
  size_t place = 0;
  int32_t begin = 0;
  int32_t end = 0;
  int32_t first_row = 0;

  int32_t size() const { return end - begin; }
  int32_t end_row() const { return first_row + size(); }
};

// The docs of one pass.
struct DocRows {
  std::vector<DocPart> parts;
  // The encoders' output rows, with those that are in no part.
  int64_t rows = 0;
};

// What a head is trained with in one pass.
struct HeadPass {
  ParamGradients& params;
  // The encoder's output, and where its gradient goes. dx has no data if the encoder is frozen, and
  // neither has without an encoder.
  ConstMatrix x;
  Matrix dx;
  Write write;
  float dropout;
  Random random;
  LossSum& loss;
};

// A component's own layers, on top of an encoder. The layouts are filled on the host.
class Head {
 public:
  virtual ~Head() = default;

  virtual void LayOut(const DocRows& docs, Random random, HeadLayout& layout) = 0;
  // The largest that LayOut or Predict can make of as many rows, with only its sizes right.
  virtual void LayOutBlank(int64_t rows, HeadLayout& layout) const = 0;
  virtual void Upload(const HeadLayout& layout) = 0;
  // Forward and backward on what was uploaded. Pushes all of its parameters.
  virtual void Train(const HeadPass& pass) = 0;

  // Adds to predictions[place] of each part. A doc's parts come in order, over one call or several.
  // It may move the last part's end back, to have the rest come again.
  virtual void Predict(ParamValues& params, ConstMatrix x, DocRows& docs,
                       std::span<Prediction> predictions) = 0;
  // After all parts of all docs.
  virtual void FinishPredicting(ParamValues&, std::span<Prediction>) {}
  // After Train on a blank layout: the largest download that Predict makes.
  virtual void RehearseDownloads() {}
};

}  // namespace peertrain::trainer
