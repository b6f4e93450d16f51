#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "components/pipeline_model.h"
#include "components/spacy_layout.h"
#include "spacy_io/pipeline.h"
#include "text/lexicon.h"
#include "text/tokenizer.h"

namespace peertrain::trainer {

// A trained pipeline, ours or spaCy's, that predicts on several threads. Not thread-safe itself.
class Predictor {
 public:
  // `name` is a folder or an installed package.
  static absl::StatusOr<Predictor> Load(const std::string& name, int threads);

  Tokenizer& tokenizer() { return tokenizer_; }
  Lexicon& lexicon() { return lexicon_; }
  const ModelSpec& spec() const { return spec_; }
  const Labels& labels() const { return labels_; }
  bool finds_entities() const { return spec_.Find(HeadKind::kNer) != nullptr; }
  // Of the components that are not run. Empty if there are none.
  const std::string& warning() const { return warning_; }

  // For each document. They do not depend on the number of threads. The documents' words must come
  // from lexicon().
  std::vector<Prediction> Predict(std::span<const Doc> docs);

 private:
  Predictor(const Pipeline& pipeline, Tokenizer tokenizer, Lexicon lexicon, int threads);

  // Returns the parameters that it declares.
  Model AddModel();

  ModelSpec spec_;
  Labels labels_;
  std::string warning_;
  Tokenizer tokenizer_;
  Lexicon lexicon_;
  size_t threads_;
  LoadedWeights weights_;
  // One of each for each thread that has had work.
  std::vector<std::unique_ptr<Device>> devices_;
  std::vector<std::unique_ptr<PipelineModel>> models_;
};

}  // namespace peertrain::trainer
