#pragma once

#include <cstdint>

#include "config/config.h"
#include "corpus/scores.h"

namespace peertrain::trainer {

inline double WeightedScore(const Scores& scores, const ScoreWeights& weights) {
  double sum = 0;
  for (const auto& [name, weight] : weights) sum += weight * scores.ValueOf(name);
  return sum;
}

// Follows a job's evaluations. As in spaCy, a tie makes the later model the best, but patience
// runs from the earlier one.
struct BestScore {
  double score = 0;
  // What the best model had seen, and the first with its score.
  int64_t batches = -1;
  int64_t improved_at = 0;

  // Returns whether the model after `now` batches is the best.
  bool Record(double new_score, int64_t now) {
    if (exists() && new_score < score) return false;
    if (!exists() || new_score > score) improved_at = now;
    score = new_score;
    batches = now;
    return true;
  }

  // A patience of 0 never runs out.
  bool OutOfPatience(int64_t patience, int64_t now) const {
    return patience > 0 && exists() && now - improved_at >= patience;
  }

  bool exists() const { return batches >= 0; }
};

}  // namespace peertrain::trainer
