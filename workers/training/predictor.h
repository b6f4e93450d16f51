#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "components/ner_model.h"
#include "components/spacy_layout.h"
#include "spacy_io/pipeline.h"
#include "text/lexicon.h"
#include "text/tokenizer.h"

namespace peertrain::trainer {

// A trained pipeline, ours or spaCy's, that predicts on several threads. Not thread-safe itself.
class Predictor {
 public:
  static absl::StatusOr<Predictor> Load(const std::string& dir, int threads);

  Tokenizer& tokenizer() { return tokenizer_; }
  Lexicon& lexicon() { return lexicon_; }
  const std::vector<std::string>& labels() const { return moves_.labels; }

  // Each document's entities, which do not depend on the number of threads. The documents' words
  // must come from lexicon().
  std::vector<std::vector<Entity>> Predict(std::span<const Doc> docs);

 private:
  Predictor(const Pipeline& pipeline, Tokenizer tokenizer, Lexicon lexicon, int threads);

  // Returns the parameters that it declares.
  Model AddModel();

  ModelSpec spec_;
  Moves moves_;
  Tokenizer tokenizer_;
  Lexicon lexicon_;
  size_t threads_;
  LoadedWeights weights_;
  // One of each for each thread that has had work.
  std::vector<std::unique_ptr<Device>> devices_;
  std::vector<std::unique_ptr<NerModel>> models_;
};

}  // namespace peertrain::trainer
