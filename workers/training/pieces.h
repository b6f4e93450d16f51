// Cuts the training documents that are too long for a batch. The cut follows from the data, the
// config and K, so that the batches do not depend on a worker's memory.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "config/config.h"
#include "corpus/corpus.h"

namespace peertrain::trainer {

struct PieceRule {
  // A document of more words is cut,
  int32_t most_whole = 0;
  // into pieces of up to this many.
  int32_t most_in_piece = 0;
  // For people, as in "for max_length".
  std::string reason;
};

PieceRule ChoosePieceRule(const TrainingConfig& training, int64_t corpus_words,
                          int batches_per_update);

// What batches are made of. Most are whole documents.
struct Pieces {
  std::vector<Piece> all;
  // The words of each, without context.
  std::vector<int32_t> lengths;

  PieceRule rule;
  // The documents that were cut, and the pieces that came of them.
  int64_t cut_docs = 0;
  int64_t cut_pieces = 0;
  // No piece can be cut shorter.
  int32_t longest_entity = 0;
};

absl::StatusOr<Pieces> CutIntoPieces(const StoredCorpus& corpus, const PieceRule& rule);

}  // namespace peertrain::trainer
