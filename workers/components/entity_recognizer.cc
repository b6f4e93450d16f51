#include "components/entity_recognizer.h"

#include <cmath>

#include "base/check.h"
#include "components/training_walks.h"

namespace peertrain::trainer {
namespace {

// spaCy's, whatever the config says.
constexpr float kHiddenDropout = 0.1f;

// spaCy tunes the lower layer on random inputs until its output has about mean 0 and variance 1.
// These are the values at which that ends.
Initializer LowerWeights(int units) {
  return Normal(0, 1.04f / std::sqrt(static_cast<float>(EntityRecognizer::kFeatures * units)));
}
Initializer LowerBias(int pieces) { return Constant(pieces > 1 ? -0.26f : 0); }

}  // namespace

EntityRecognizer::EntityRecognizer(Device& device, Model& model, const NerSpec& spec, int width,
                                   const WordTable& words, bool keeps_to_sentences)
    : device_(device),
      words_(words),
      keeps_to_sentences_(keeps_to_sentences),
      oracle_cut_size_(spec.oracle_cut_size),
      inputs_(spec.hidden_width),
      units_(spec.use_upper ? inputs_ : static_cast<int>(spec.classes.size())),
      pieces_(spec.hidden_pieces),
      reduce_(device, model, "ner.reduce", width, inputs_, GlorotUniform()),
      lower_weights_(model.Add({"ner.lower", "W"}, {kFeatures, inputs_, pieces_, units_},
                               LowerWeights(inputs_))),
      lower_bias_(model.Add({"ner.lower", "b"}, {pieces_, units_}, LowerBias(pieces_))),
      lower_pad_(model.Add({"ner.lower", "pad"}, {kFeatures, pieces_, units_}, Normal(0, 1))) {
  classes_.Upload(spec.classes);
  if (spec.use_upper) {
    upper_.emplace(device, model, "ner.upper", units_, static_cast<int>(spec.classes.size()),
                   Constant(0));
    return;
  }
  std::vector<float> identity(int64_t{units_ + 1} * units_);
  for (int64_t i = 0; i < units_; ++i) identity[i * units_ + i] = 1;
  identity_.Upload(identity, units_);
}

void EntityRecognizer::LayOutTokens(const DocRows& docs, std::vector<Token>& tokens) const {
  tokens.assign(docs.rows, {});
  for (const DocPart& part : docs.parts) {
    const Doc& doc = *part.doc;
    PEERTRAIN_CHECK(doc.gold.empty() || doc.gold.size() == doc.words.size());
    for (int32_t i = part.begin, row = part.first_row; i < part.end; ++i, ++row) {
      tokens[row] = {.gold = doc.gold.empty() ? Tag{} : doc.gold[i],
                     .is_space = words_.is_space[doc.words[i]] != 0,
                     .continues = i + 1 < std::ssize(doc.words)};
    }
  }
}

void EntityRecognizer::LayOut(const DocRows& docs, Random random, HeadLayout& layout) {
  LayOutTokens(docs, layout.tokens);
  layout.walks.clear();
  const int64_t walk_length = DrawWalkLength(oracle_cut_size_, random.Fork("cut"));
  for (const DocPart& part : docs.parts) {
    AddTrainingWalks(layout.tokens, part.first_row, part.end_row(), walk_length, layout.walks);
  }
  layout.learns = !layout.walks.empty();
}

void EntityRecognizer::LayOutBlank(int64_t rows, HeadLayout& layout) const {
  layout.tokens.resize(rows);
  layout.walks.resize(rows);
}

void EntityRecognizer::Upload(const HeadLayout& layout) {
  tokens_.Upload(layout.tokens);
  walks_.Upload(layout.walks);
}

void EntityRecognizer::Train(const HeadPass& pass) {
  Forward(pass.params, pass.x,
          upper_ ? Dropout::EachElement(kHiddenDropout, pass.random.Fork("ner")) : Dropout{});
  device_.TransitionLoss(transitions(), kObjective, pass.loss.NextWrite(), pass.loss.total());
  Backward(pass);
}

void EntityRecognizer::Forward(ParamValues& params, ConstMatrix x, Dropout dropout) {
  steps_.Resize(x.rows);
  const Matrix reduced = reduced_.Resize(x.rows, inputs_);
  reduce_.Forward(params, x, reduced);

  const ConstMatrix weights = Lower(params.Values(lower_weights_), kFeatures * inputs_);
  const Matrix own = own_.Resize(x.rows, weights.cols);
  device_.FillRows(params.Values(lower_bias_), own);
  device_.Multiply(Product::kAB, reduced, weights.Rows(0, inputs_), Write::kAdd, own);
  layer_ = {.tokens = reduced,
            .own = own,
            .closed = Lower(params.Values(lower_pad_), kFeatures).Rows(1, 2),
            .open_weights = weights.Rows(inputs_, 2 * inputs_),
            .dropout = dropout,
            .hidden = hidden_.Resize(x.rows, units_),
            .winners = winners_.Resize(x.rows, units_)};
  device_.CloseStates(layer_);

  const ConstMatrix identity = identity_.view();
  const ConstMatrix upper = upper_ ? upper_->Weights(params) : identity.Rows(0, units_);
  const float* upper_bias = upper_ ? upper_->Bias(params) : identity.row(units_);
  const Matrix scores = scores_.Resize(x.rows, upper.cols);
  device_.FillRows(upper_bias, scores);
  device_.Multiply(Product::kAB, layer_.hidden, upper, Write::kAdd, scores);
  device_.RunWalks(walks_.span(), layer_, upper, upper_bias, transitions());
}

void EntityRecognizer::Backward(const HeadPass& pass) {
  ParamGradients& params = pass.params;
  const Matrix d_hidden = upper_ ? d_hidden_.Resize(pass.x.rows, units_) : scores_.view();
  if (upper_) upper_->Backward(params, layer_.hidden, scores_.view(), d_hidden);

  const ConstMatrix weights = Lower(params.Values(lower_weights_), kFeatures * inputs_);
  const Matrix d_weights = Lower(params.Gradient(lower_weights_), kFeatures * inputs_);
  const Matrix d_own = own_.view();
  const Matrix d_reduced = d_reduced_.Resize(pass.x.rows, inputs_);
  device_.Zero(d_reduced);
  device_.StatesBackward(layer_, steps_.data(), d_hidden,
                         {.tokens = d_reduced,
                          .own = d_own,
                          .closed = Lower(params.Gradient(lower_pad_), kFeatures).Rows(1, 2),
                          .open_weights = d_weights.Rows(inputs_, 2 * inputs_)});
  device_.AddColumnSums(d_own, params.Gradient(lower_bias_));
  device_.Multiply(Product::kAtB, layer_.tokens, d_own, Write::kAdd, d_weights.Rows(0, inputs_));
  device_.Multiply(Product::kABt, d_own, weights.Rows(0, inputs_), Write::kAdd, d_reduced);
  for (const Param param : {lower_weights_, lower_bias_, lower_pad_}) params.Push(param);

  reduce_.Backward(params, pass.x, d_reduced, pass.dx, pass.write);
}

void EntityRecognizer::Predict(ParamValues& params, ConstMatrix x, DocRows& docs,
                               std::span<Prediction> predictions) {
  LayOutTokens(docs, slice_.tokens);
  slice_.walks.clear();
  for (const DocPart& part : docs.parts) {
    slice_.walks.push_back({part.first_row, part.end_row()});
    if (!keeps_to_sentences_) continue;
    const std::vector<int16_t>& marks = predictions[part.place].classes[kSentenceTask];
    for (int32_t i = part.begin, row = part.first_row; i < part.end; ++i, ++row) {
      bool& continues = slice_.tokens[row].continues;
      continues = continues && marks[i + 1] != kStartsSentence;
    }
  }
  Upload(slice_);
  Forward(params, x, {});
  steps_.Download(host_steps_);

  for (const DocPart& part : docs.parts) {
    const int32_t offset = part.begin - part.first_row;
    for (int32_t row = part.first_row; row < part.end_row(); ++row) {
      const auto [state, taken] = host_steps_[row];
      if (taken.move != Move::kUnit && taken.move != Move::kLast) continue;
      predictions[part.place].entities.push_back(
          {offset + (state.open() ? state.start : row), offset + row + 1, taken.label});
    }
  }
  // An entity that the slice cuts short is begun again in the next.
  DocPart& cut = docs.parts.back();
  const int32_t last = cut.end_row() - 1;
  const State left = Advance(host_steps_[last].state, host_steps_[last].taken, last);
  if (left.open()) cut.end -= last + 1 - left.start;
}

}  // namespace peertrain::trainer
