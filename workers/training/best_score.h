#pragma once

#include <cstdint>

#include "config/config.h"
#include "corpus/scorer.h"

namespace peertrain::trainer {

inline double WeightedScore(const MatchCounts& counts, const ScoreWeights& weights) {
  return weights.precision * counts.precision() + weights.recall * counts.recall() +
         weights.f_score * counts.f_score();
}

// Follows a job's evaluations. As in spaCy, a tie makes the later model the best, but patience
// runs from the earlier one.
class BestScore {
 public:
  // Returns whether the model after `batches` is now the best.
  bool Record(double score, int64_t batches) {
    if (exists() && score < score_) return false;
    if (!exists() || score > score_) improved_at_ = batches;
    score_ = score;
    batches_ = batches;
    return true;
  }

  // A patience of 0 never runs out.
  bool OutOfPatience(int64_t patience, int64_t batches) const {
    return patience > 0 && exists() && batches - improved_at_ >= patience;
  }

  bool exists() const { return batches_ >= 0; }
  double score() const { return score_; }
  int64_t batches() const { return batches_; }

 private:
  double score_ = 0;
  int64_t batches_ = -1;
  int64_t improved_at_ = 0;
};

}  // namespace peertrain::trainer
