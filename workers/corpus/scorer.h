// Scores predictions as spaCy's Scorer does.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "corpus/corpus.h"
#include "corpus/scores.h"
#include "schema/doc.h"
#include "schema/model_spec.h"

namespace peertrain::trainer {

// Has a corpus keep the annotation that the model's heads learn, and no other.
void WantAnnotation(const ModelSpec& spec, CorpusOptions& options);

// How workers that have each scored some documents combine them, as Worker's calls of these names.
// The defaults are for one alone.
struct Collectives {
  std::function<absl::Status(std::span<double>)> sum = [](auto) { return absl::OkStatus(); };
  std::function<absl::StatusOr<std::vector<std::string>>(const std::string&)> gather =
      [](const std::string& own) { return std::vector{own}; };
};

// What the scorers of all heads have in common.
class HeadScorer {
 public:
  virtual ~HeadScorer() = default;

  virtual void Add(const Doc& doc, const Reference& reference, const Prediction& predicted) = 0;
  // A collective call.
  virtual absl::Status Finish(const Collectives& peers, Scores& scores) = 0;
};

// Sums `counts` over the workers.
absl::Status SumCounts(const Collectives& peers, std::span<MatchCounts> counts);

class Scorer {
 public:
  // `labels` are all that the corpus has, the model's or not. The arguments must outlive this.
  Scorer(const ModelSpec& spec, const Labels& labels, const WordTable& words);

  void Add(const Doc& doc, const Reference& reference, const Prediction& predicted);
  // The result does not depend on which worker scored which document.
  absl::StatusOr<Scores> Finish(const Collectives& peers = {});

 private:
  std::vector<std::unique_ptr<HeadScorer>> heads_;
};

// Adds a document's exact matches of label, start and end to `by_label`, which has an entry for
// each label. `predicted` is in the words of the reference's Doc.
void ScoreEntities(const Reference& reference, std::span<const Entity> predicted,
                   std::span<MatchCounts> by_label);

}  // namespace peertrain::trainer
