// metrics.jsonl, read back. It alone outlives the workers, so the curves are drawn from it.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace peertrain::trainer {

// Here and below, what a line lacks or has as null is NaN.
struct EntityScores {
  double precision;
  double recall;
  double f_score;
};

struct LabelScores {
  std::string label;
  EntityScores scores;
};

struct MetricsRow {
  int64_t batches;
  double seconds;
  double words;
  double loss;
  // Unlike the loss, it does not vary with the distance between evaluations.
  double loss_per_1000_words;
  double words_per_second;
  double score;
  bool best;
  EntityScores total;
  std::vector<LabelScores> by_label;
  // Of the other components: such as "tag_acc", and a text categorizer's by category.
  std::vector<std::pair<std::string, double>> other_scores;
  std::vector<LabelScores> by_category;
  bool has_recognizer = true;
};

// Adds a row for each line of `lines` that is an evaluation.
void AppendMetricsRows(const std::string& lines, std::vector<MetricsRow>& history);

}  // namespace peertrain::trainer
