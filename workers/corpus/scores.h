// A pipeline's scores, under spaCy's names.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace peertrain::trainer {

// Counts can be summed across documents, labels and workers.
struct MatchCounts {
  int64_t tp = 0;
  int64_t fp = 0;
  int64_t fn = 0;

  // From 0 to 1; 0 when there is nothing to divide by.
  double precision() const;
  double recall() const;
  double f_score() const;

  MatchCounts& operator+=(const MatchCounts& other);
  bool operator==(const MatchCounts&) const = default;
};

MatchCounts Total(std::span<const MatchCounts> counts);

struct LabelTable {
  // Such as "ents_per_type".
  std::string key;
  // What is counted, such as "entities".
  std::string unit;
  std::vector<std::string> labels;
  std::vector<MatchCounts> counts;
};

// Here NaN stands for spaCy's null: there was nothing to score.
using NamedScores = std::vector<std::pair<std::string, double>>;

struct Scores {
  // Such as "ents_f", from 0 to 1.
  NamedScores values;
  std::vector<LabelTable> tables;
  // Of a text categorizer: what cats_score is, and each category's area under the ROC curve.
  std::string cats_score_desc;
  NamedScores areas;

  // 0 for one that is null or absent, as in spaCy's weighted score.
  double ValueOf(const std::string& name) const;
  // One object, with all of the above.
  std::string ToJson() const;
};

}  // namespace peertrain::trainer
