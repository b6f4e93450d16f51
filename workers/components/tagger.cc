#include "components/tagger.h"

namespace peertrain::trainer {

Tagger::Tagger(Device& device, Model& model, const HeadSpec& spec, int width)
    : device_(device),
      task_(spec.task()),
      labels_(spec.labels),
      smoothing_(spec.label_smoothing),
      output_(device, model, spec.name() + ".output", width, labels_, Constant(0)) {}

void Tagger::LayOut(const DocRows& docs, Random, HeadLayout& layout) {
  layout.classes.assign(docs.rows, kNoLabel);
  layout.learns = false;
  for (const DocPart& part : docs.parts) {
    const std::vector<int16_t>& given = part.doc->classes[task_];
    if (given.empty()) continue;
    for (int32_t i = part.begin, row = part.first_row; i < part.end; ++i, ++row) {
      if (given[i] == kNoLabel || given[i] >= labels_) continue;
      layout.classes[row] = given[i];
      layout.learns = true;
    }
  }
}

void Tagger::Train(const HeadPass& pass) {
  const Matrix scores = scores_.Resize(pass.x.rows, labels_);
  output_.Forward(pass.params, pass.x, scores);
  device_.ClassLoss(classes_.data(), smoothing_, scores, pass.loss.NextWrite(), pass.loss.total());
  output_.Backward(pass.params, pass.x, scores, pass.dx, pass.write);
}

void Tagger::Predict(ParamValues& params, ConstMatrix x, DocRows& docs,
                     std::span<Prediction> predictions) {
  const Matrix scores = scores_.Resize(x.rows, labels_);
  output_.Forward(params, x, scores);
  device_.BestClasses(scores, classes_.Resize(x.rows).data);
  classes_.Download(best_);
  for (const DocPart& part : docs.parts) {
    std::vector<int16_t>& classes = predictions[part.place].classes[task_];
    classes.insert(classes.end(), best_.begin() + part.first_row, best_.begin() + part.end_row());
    if (task_ == kSentenceTask && !classes.empty()) classes.front() = kStartsSentence;
  }
}

}  // namespace peertrain::trainer
