#pragma once

#include <optional>
#include <vector>

#include "components/head.h"
#include "nn/buffer.h"
#include "nn/linear.h"
#include "nn/transitions.h"
#include "schema/model_spec.h"

namespace peertrain::trainer {

// spaCy's TransitionBasedParser for entities. Every move takes one token, so each row has one
// state. Most states have no entity open and depend on their token alone; all rows are first
// scored as such, by matrix products, and the walks score only the others one by one.
class EntityRecognizer final : public Head {
 public:
  // A state's features: its token, and the first and last tokens of the open entity.
  static constexpr int kFeatures = 3;
  // The model soon fits its training set. Smoothing keeps it from growing ever surer, and the
  // margin gives up some precision for recall, which is the lower of the two.
  static constexpr Objective kObjective{.smoothing = 0.05f, .entity_margin = 1};

  // With `keeps_to_sentences`, no predicted entity crosses a predicted sentence's start.
  EntityRecognizer(Device& device, Model& model, const NerSpec& spec, int width,
                   const WordTable& words, bool keeps_to_sentences);

  void LayOut(const DocRows& docs, Random random, HeadLayout& layout) override;
  void LayOutBlank(int64_t rows, HeadLayout& layout) const override;
  void Upload(const HeadLayout& layout) override;
  void Train(const HeadPass& pass) override;
  void Predict(ParamValues& params, ConstMatrix x, DocRows& docs,
               std::span<Prediction> predictions) override;
  void RehearseDownloads() override { steps_.Download(host_steps_); }

 private:
  void LayOutTokens(const DocRows& docs, std::vector<Token>& tokens) const;
  // Scores the states that the walks reach by following the model.
  void Forward(ParamValues& params, ConstMatrix x, Dropout dropout);
  void Backward(const HeadPass& pass);

  template <typename T>
  MatrixView<T> Lower(T* data, int64_t rows) const {
    return {data, rows, int64_t{pieces_} * units_};
  }
  Transitions transitions() const {
    return {classes_.span(), tokens_.data(), steps_.data(), scores_.view()};
  }

  Device& device_;
  const WordTable& words_;
  bool keeps_to_sentences_;
  int oracle_cut_size_;
  int inputs_;
  // Without an upper layer, the units are the classes.
  int units_;
  int pieces_;
  Linear reduce_;
  Param lower_weights_;  // [feature, input, piece, unit]
  Param lower_bias_;     // [piece, unit]
  Param lower_pad_;      // [feature, piece, unit]: in place of a feature that is absent
  std::optional<Linear> upper_;
  // In the upper layer's place: an identity matrix, and a row of zeros.
  Buffer<float> identity_{device_};

  HeadLayout slice_;
  std::vector<Step> host_steps_;
  StateLayer layer_;
  Buffer<Tag> classes_{device_};
  Buffer<Token> tokens_{device_};
  Buffer<Walk> walks_{device_};
  Buffer<Step> steps_{device_};
  Buffer<float> reduced_{device_};
  Buffer<float> own_{device_};
  Buffer<float> hidden_{device_};
  Buffer<int32_t> winners_{device_};
  Buffer<float> scores_{device_};
  Buffer<float> d_hidden_{device_};
  Buffer<float> d_reduced_{device_};
};

}  // namespace peertrain::trainer
