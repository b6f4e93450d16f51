// spaCy's entity scores: exact matches of label, start and end.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "corpus/corpus.h"
#include "schema/doc.h"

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

// Adds one document's outcome to `by_label`, which has an entry for every label that ReadCorpus
// knows, the model's or not. `predicted` is in the words of the reference's Doc.
void ScoreDoc(const Reference& reference, std::span<const Entity> predicted,
              std::span<MatchCounts> by_label);

// The counts behind ents_p, ents_r and ents_f.
MatchCounts Total(std::span<const MatchCounts> by_label);

// A JSON object with ents_p, ents_r, ents_f and ents_per_type. As in spaCy, labels that were
// neither predicted nor expected are left out, and with no such label at all the values are null.
std::string ScoresToJson(std::span<const MatchCounts> by_label,
                         std::span<const std::string> labels);

}  // namespace peertrain::trainer
