#include "components/text_categorizer.h"

#include <algorithm>
#include <cmath>

#include "components/size_buckets.h"

namespace peertrain::trainer {
namespace {

// Thinc's default, which spaCy does not let the config change.
constexpr int kEnsemblePieces = 3;

// spaCy starts a softmax from zeros. In an ensemble all of the bag of words' outputs then get the
// same weights, and so it never gets a gradient. Here each starts by voting for its own category.
Initializer OwnVotes(int64_t voters) {
  return [voters](const Shape& shape, Random, int64_t offset, std::span<float> values) {
    for (float& value : values) {
      const int64_t row = offset / shape[1];
      value = row < voters && row == offset % shape[1] ? 1 : 0;
      ++offset;
    }
  };
}

}  // namespace

TextCategorizer::TextCategorizer(Device& device, Model& model, const ModelSpec& pipeline,
                                 const HeadSpec& spec, const WordTable& words,
                                 ParamOptions table_options)
    : device_(device),
      spec_(spec.textcat),
      unlisted_are_unknown_(spec.kind == HeadKind::kTextcatMultilabel),
      labels_(spec.labels),
      width_(spec.encoder >= 0 ? pipeline.encoders[spec.encoder].width : 0),
      margin_(pipeline.margin()) {
  const std::string name = spec.name();
  if (spec_.has_bow()) {
    bow_.emplace(device, model, name + ".bow", spec_.bow, labels_, words, pipeline.ColumnOf("ORTH"),
                 table_options);
  }
  if (spec_.kind == TextcatSpec::Kind::kBow) return;
  if (spec_.kind == TextcatSpec::Kind::kEnsemble) {
    query_ = model.Add({name + ".attention", "Q"}, {width_}, Uniform(-0.1f, 0.1f));
    hidden_.emplace(device, model, name + ".hidden", width_, width_, kEnsemblePieces);
  }
  output_.emplace(device, model, name + ".output", summary_cols(), labels_,
                  spec_.exclusive ? OwnVotes(bow_cols()) : GlorotUniform());
}

void TextCategorizer::LayOutParts(const DocRows& docs, HeadLayout& layout) {
  const int64_t count = device_.is_gpu() ? PaddedDocs(docs.parts.size()) : docs.parts.size();
  layout.word_ranges.clear();
  for (const DocPart& part : docs.parts) {
    layout.word_ranges.insert(layout.word_ranges.end(), {part.first_row, part.end_row()});
  }
  layout.word_ranges.resize(2 * count, static_cast<int32_t>(docs.rows));
  if (bow_) bow_->LayOut(docs, count, layout);
}

bool TextCategorizer::FillTargets(const Doc& doc, std::span<float> targets) const {
  const bool listed = doc.lists_all_categories;
  if (listed || (!unlisted_are_unknown_ && !doc.categories.empty())) {
    std::fill(targets.begin(), targets.end(), 0.0f);
  }
  for (const auto [label, value] : doc.categories) {
    if (label < labels_) targets[label] = value;
  }
  // A softmax cannot say that no category applies.
  const auto teaches = [&](float value) { return spec_.exclusive ? value > 0 : value >= 0; };
  if (std::any_of(targets.begin(), targets.end(), teaches)) return true;
  std::fill(targets.begin(), targets.end(), NAN);
  return false;
}

void TextCategorizer::LayOut(const DocRows& docs, Random, HeadLayout& layout) {
  LayOutParts(docs, layout);
  layout.targets.assign(layout.word_ranges.size() / 2 * labels_, NAN);
  layout.learns = false;
  for (size_t i = 0; i < docs.parts.size(); ++i) {
    layout.learns |=
        FillTargets(*docs.parts[i].doc, std::span(layout.targets).subspan(i * labels_, labels_));
  }
}

void TextCategorizer::LayOutBlank(int64_t rows, HeadLayout& layout) const {
  const int64_t docs = PaddedDocs(std::max(kScoredDocs, (rows + margin_) / (1 + margin_)));
  layout.word_ranges.resize(2 * docs);
  layout.targets.resize(docs * labels_);
  if (bow_) bow_->LayOutBlank(rows, docs, layout);
}

void TextCategorizer::Upload(const HeadLayout& layout) {
  docs_ = ranges_.Upload(layout.word_ranges, 2).rows;
  targets_.Upload(layout.targets, labels_);
  if (bow_) bow_->Upload(layout);
}

void TextCategorizer::Train(const HeadPass& pass) {
  Summarize(pass.params, pass.x, /*training=*/true);
  const Matrix scores =
      Score(pass.params, Dropout::EachElement(pass.dropout, pass.random.Fork("textcat")));
  device_.TargetLoss(Distance::kSquared, targets_.view(), scores, pass.loss.NextWrite(),
                     pass.loss.total());
  SummarizeBackward(pass, ScoreBackward(pass.params, scores));
}

Pooling TextCategorizer::pooling() const {
  return {ranges_.view(), query_ ? logits_.data() : nullptr, totals_.data()};
}

void TextCategorizer::Summarize(ParamValues& params, ConstMatrix x, bool training) {
  const Matrix summaries = summaries_.Resize(docs_, summary_cols());
  if (bow_) {
    if (training) device_.FillRows(bow_->Bias(params), BowOf(summaries));
    bow_->Sum(params, training ? Write::kAdd : Write::kOverwrite, BowOf(summaries));
  }
  if (width_ == 0) return;
  totals_.Resize(docs_);
  if (query_) {
    device_.Multiply(Product::kABt, x, {params.Values(*query_), 1, width_}, Write::kOverwrite,
                     logits_.Resize(x.rows));
  }
  means_ = training && hidden_ ? kept_means_.Resize(docs_, width_) : MeanOf(summaries);
  device_.Pool(pooling(), x, Write::kOverwrite, means_);
}

void TextCategorizer::SummarizeBackward(const HeadPass& pass, Matrix d_summaries) {
  if (bow_) bow_->Backward(pass.params, BowOf(d_summaries));
  if (width_ == 0) return;
  const bool frozen = pass.dx.data == nullptr;
  const Matrix dx = frozen ? unused_dx_.Resize(pass.x.rows, width_) : pass.dx;
  if (frozen || pass.write == Write::kOverwrite) device_.Zero(dx);
  const Matrix d_logits = d_logits_.Resize(pass.x.rows);
  device_.PoolBackward(pooling(), pass.x, means_, MeanOf(d_summaries), dx, d_logits.data);
  if (!query_) return;
  device_.Multiply(Product::kAtB, d_logits, pass.x, Write::kAdd,
                   {pass.params.Gradient(*query_), 1, width_});
  device_.Multiply(Product::kAB, d_logits, {pass.params.Values(*query_), 1, width_}, Write::kAdd,
                   dx);
  pass.params.Push(*query_);
}

Matrix TextCategorizer::Score(ParamValues& params, Dropout dropout) {
  const Matrix inputs = summaries_.view();
  if (bow_ && spec_.bow.has_activation) device_.Activate(BowActivation(), BowOf(inputs));
  if (!output_) return inputs;
  if (hidden_) hidden_->Forward(params, means_, means_, dropout, MeanOf(inputs), hidden_saved_);
  const Matrix scores = scores_.Resize(inputs.rows, labels_);
  output_->Forward(params, inputs, scores);
  device_.Activate(spec_.exclusive ? Activation::kSoftmax : Activation::kLogistic, scores);
  return scores;
}

// `d_scores` is by the input of the last activation, as for cross-entropy. Where spaCy takes a
// squared error through it, a confident mistake hardly has a gradient.
Matrix TextCategorizer::ScoreBackward(ParamGradients& params, Matrix d_scores) {
  if (!output_) return d_scores;
  const Matrix d_inputs = d_summaries_.Resize(d_scores.rows, summary_cols());
  output_->Backward(params, summaries_.view(), d_scores, d_inputs);
  if (!hidden_) return d_inputs;
  hidden_->Backward(params, hidden_saved_, MeanOf(d_inputs), MeanOf(d_inputs));
  if (spec_.bow.has_activation) {
    device_.ActivateBackward(BowActivation(), BowOf(summaries_.view()), BowOf(d_inputs));
  }
  return d_inputs;
}

void TextCategorizer::Predict(ParamValues& params, ConstMatrix x, DocRows& docs,
                              std::span<Prediction> predictions) {
  LayOutParts(docs, slice_);
  Upload(slice_);
  Summarize(params, x, /*training=*/false);
  summaries_.Download(host_values_);
  if (width_ > 0) totals_.Download(host_totals_);

  const int64_t cols = summary_cols();
  sums_.resize(predictions.size() * (cols + 1));
  for (size_t i = 0; i < docs.parts.size(); ++i) {
    double* sums = &sums_[docs.parts[i].place * (cols + 1)];
    const double weight = width_ > 0 ? host_totals_[i] : 0;
    for (int64_t col = 0; col < cols; ++col) {
      sums[col] += host_values_[i * cols + col] * (col < bow_cols() ? 1 : weight);
    }
    sums[cols] += weight;
  }
}

void TextCategorizer::FinishPredicting(ParamValues& params, std::span<Prediction> predictions) {
  const int64_t cols = summary_cols();
  sums_.resize(predictions.size() * (cols + 1));
  std::vector<float> bias(bow_cols());
  if (bow_) device_.Download(bow_->Bias(params), bias.size() * sizeof(float), bias.data());

  for (int64_t first = 0; first < std::ssize(predictions); first += kScoredDocs) {
    const int64_t count = std::min(kScoredDocs, std::ssize(predictions) - first);
    host_values_.assign((device_.is_gpu() ? kScoredDocs : count) * cols, 0);
    for (int64_t doc = 0; doc < count; ++doc) {
      const double* sums = &sums_[(first + doc) * (cols + 1)];
      const double weight = sums[cols] > 0 ? sums[cols] : 1;
      for (int64_t col = 0; col < cols; ++col) {
        host_values_[doc * cols + col] =
            static_cast<float>(col < bow_cols() ? sums[col] + bias[col] : sums[col] / weight);
      }
    }
    means_ = MeanOf(summaries_.Upload(host_values_, cols));
    const Matrix scores = Score(params, {});
    host_values_.resize(count * labels_);
    device_.Download(scores.data, host_values_.size() * sizeof(float), host_values_.data());
    for (int64_t doc = 0; doc < count; ++doc) {
      const auto begin = host_values_.begin() + doc * labels_;
      predictions[first + doc].categories.assign(begin, begin + labels_);
    }
  }
  sums_.clear();
}

}  // namespace peertrain::trainer
