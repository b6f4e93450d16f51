// The NER's classes, whose order spaCy derives from the counts in the file `ner/moves`.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "schema/doc.h"

namespace peertrain::trainer {

struct Moves {
  std::vector<std::string> labels;
  // In the order of the output layer's rows. O and the unused "U-" have kNoLabel.
  std::vector<Tag> classes;
  // One per class; negative for labels that were added to a trained model.
  std::vector<int64_t> counts;
};

// The classes of a new model, from Corpus::label_tokens. Keeps the first label_tokens.size() of
// `labels` in their order, so that the corpus's tags stay valid.
Moves MovesFromCounts(std::span<const std::string> labels, std::span<const int64_t> label_tokens);

// Gives a trained model's classes those of one more label, after all others, as spaCy does.
void AddLabel(const std::string& label, Moves& moves);

// The bytes of `ner/moves`.
std::string SerializeMoves(const Moves& moves);
absl::StatusOr<Moves> ParseMoves(std::string_view bytes);

}  // namespace peertrain::trainer
