#pragma once

#include <vector>

#include "nn/buffer.h"
#include "nn/linear.h"
#include "nn/transitions.h"
#include "schema/model_spec.h"

namespace peertrain::trainer {

// spaCy's TransitionBasedParser for entities. Every move takes one token, so each row has one
// state. Most states have no entity open and depend on their token alone; all rows are first
// scored as such, by matrix products, and the walks score only the others one by one.
class EntityRecognizer {
 public:
  // A state's features: its token, and the first and last tokens of the open entity.
  static constexpr int kFeatures = 3;
  // The model soon fits its training set. Smoothing keeps it from growing ever surer, and the
  // margin gives up some precision for recall, which is the lower of the two.
  static constexpr Objective kObjective{.smoothing = 0.05f, .entity_margin = 1};

  EntityRecognizer(Device& device, Model& model, const ModelSpec& spec,
                   const std::vector<Tag>& classes);

  // Takes them to the device, for the calls below.
  void Upload(const std::vector<Token>& tokens, const std::vector<Walk>& walks);
  // Scores the states that the walks reach by following the model. x has a row for each token,
  // and must hold still until Backward.
  void Forward(ParamValues& params, ConstMatrix x, Dropout dropout);
  // Overwrites dx.
  void Backward(ParamGradients& params, Matrix dx);

  // These two wait for the device. After Forward: what was done at each row.
  void ReadSteps(std::vector<Step>& steps) const { steps_.Download(steps); }
  // The loss of all calls of Backward since the last call of this.
  double TakeLoss();

 private:
  template <typename T>
  MatrixView<T> Lower(T* data, int64_t rows) const {
    return {data, rows, int64_t{pieces_} * units_};
  }
  Transitions transitions() const {
    return {classes_.span(), tokens_.data(), steps_.data(), scores_.view()};
  }

  Device& device_;
  int units_;
  int pieces_;
  Linear reduce_;
  Param lower_weights_;  // [feature, input, piece, unit]
  Param lower_bias_;     // [piece, unit]
  Param lower_pad_;      // [feature, piece, unit]: in place of a feature that is absent
  Linear upper_;

  ConstMatrix x_;
  StateLayer layer_;
  bool has_loss_ = false;
  Buffer<Tag> classes_{device_};
  Buffer<Token> tokens_{device_};
  Buffer<Walk> walks_{device_};
  Buffer<Step> steps_{device_};
  Buffer<float> reduced_{device_};
  Buffer<float> own_{device_};
  Buffer<float> hidden_{device_};
  Buffer<int32_t> winners_{device_};
  Buffer<float> scores_{device_};
  Buffer<double> loss_{device_};
  Buffer<float> d_hidden_{device_};
  Buffer<float> d_reduced_{device_};
};

}  // namespace peertrain::trainer
