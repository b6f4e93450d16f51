#include "components/entity_recognizer.h"

#include <cmath>
#include <utility>

namespace peertrain::trainer {
namespace {

// spaCy tunes the lower layer on random inputs until its output has about mean 0 and variance 1.
// These are the values at which that ends.
Initializer LowerWeights(int units) {
  return Normal(0, 1.04f / std::sqrt(static_cast<float>(EntityRecognizer::kFeatures * units)));
}
Initializer LowerBias(int pieces) { return Constant(pieces > 1 ? -0.26f : 0); }

}  // namespace

EntityRecognizer::EntityRecognizer(Device& device, Model& model, const ModelSpec& spec,
                                   const std::vector<Tag>& classes)
    : device_(device),
      units_(spec.hidden_width),
      pieces_(spec.hidden_pieces),
      reduce_(device, model, "ner.reduce", spec.width, units_, GlorotUniform()),
      lower_weights_(model.Add({"ner.lower", "W"}, {kFeatures, units_, pieces_, units_},
                               LowerWeights(units_))),
      lower_bias_(model.Add({"ner.lower", "b"}, {pieces_, units_}, LowerBias(pieces_))),
      lower_pad_(model.Add({"ner.lower", "pad"}, {kFeatures, pieces_, units_}, Normal(0, 1))),
      upper_(device, model, "ner.upper", units_, static_cast<int>(classes.size()), Constant(0)) {
  classes_.Upload(classes);
}

void EntityRecognizer::Upload(const std::vector<Token>& tokens, const std::vector<Walk>& walks) {
  tokens_.Upload(tokens);
  walks_.Upload(walks);
}

void EntityRecognizer::Forward(ParamValues& params, ConstMatrix x, Dropout dropout) {
  x_ = x;
  steps_.Resize(x.rows);

  const Matrix reduced = reduced_.Resize(x.rows, units_);
  reduce_.Forward(params, x, reduced);

  const ConstMatrix weights = Lower(params.Values(lower_weights_), kFeatures * units_);
  const Matrix own = own_.Resize(x.rows, weights.cols);
  device_.FillRows(params.Values(lower_bias_), own);
  device_.Multiply(Product::kAB, reduced, weights.Rows(0, units_), Write::kAdd, own);
  layer_ = {.tokens = reduced,
            .own = own,
            .closed = Lower(params.Values(lower_pad_), kFeatures).Rows(1, 2),
            .open_weights = weights.Rows(units_, 2 * units_),
            .dropout = dropout,
            .hidden = hidden_.Resize(x.rows, units_),
            .winners = winners_.Resize(x.rows, units_)};
  device_.CloseStates(layer_);

  upper_.Forward(params, layer_.hidden, scores_.Resize(x.rows, classes_.view().rows));
  device_.RunWalks(walks_.span(), layer_, upper_.Weights(params), upper_.Bias(params),
                   transitions());
}

void EntityRecognizer::Backward(ParamGradients& params, Matrix dx) {
  const Write write = std::exchange(has_loss_, true) ? Write::kAdd : Write::kOverwrite;
  device_.TransitionLoss(transitions(), kObjective, write, loss_.Resize(1).data);
  const Matrix d_hidden = d_hidden_.Resize(x_.rows, units_);
  upper_.Backward(params, layer_.hidden, scores_.view(), d_hidden);

  const ConstMatrix weights = Lower(params.Values(lower_weights_), kFeatures * units_);
  const Matrix d_weights = Lower(params.Gradient(lower_weights_), kFeatures * units_);
  const Matrix d_own = own_.view();
  const Matrix d_reduced = d_reduced_.Resize(x_.rows, units_);
  device_.Zero(d_reduced);
  device_.StatesBackward(layer_, steps_.data(), d_hidden,
                         {.tokens = d_reduced,
                          .own = d_own,
                          .closed = Lower(params.Gradient(lower_pad_), kFeatures).Rows(1, 2),
                          .open_weights = d_weights.Rows(units_, 2 * units_)});
  device_.AddColumnSums(d_own, params.Gradient(lower_bias_));
  device_.Multiply(Product::kAtB, layer_.tokens, d_own, Write::kAdd, d_weights.Rows(0, units_));
  device_.Multiply(Product::kABt, d_own, weights.Rows(0, units_), Write::kAdd, d_reduced);
  for (const Param param : {lower_weights_, lower_bias_, lower_pad_}) params.Push(param);

  reduce_.Backward(params, x_, d_reduced, dx);
}

double EntityRecognizer::TakeLoss() {
  double loss = 0;
  if (std::exchange(has_loss_, false)) device_.Download(loss_.data(), sizeof(loss), &loss);
  return loss;
}

}  // namespace peertrain::trainer
