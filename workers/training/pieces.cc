#include "training/pieces.h"

#include <algorithm>

#include "base/status.h"
#include "training/batcher.h"

namespace peertrain::trainer {
namespace {

// Up to here a document is a batch of its own, as in spaCy, and a categorizer sees all of it.
constexpr int64_t kLongDocWords = 10'000;
// Context would outweigh a shorter piece.
constexpr int64_t kShortPieceWords = 100;
// batch_by_sequence has no size in words.
constexpr int64_t kSequencePieceWords = 1000;

}  // namespace

PieceRule ChoosePieceRule(const TrainingConfig& training, int64_t corpus_words,
                          int batches_per_update) {
  const BatcherConfig& batcher = training.batcher;
  const double size =
      batcher.kind == BatcherConfig::Kind::kSequence ? kSequencePieceWords : LargestSize(batcher);
  const auto batch = static_cast<int64_t>(std::min<double>(size, INT32_MAX));
  const auto tolerated =
      static_cast<int64_t>(std::min<double>(size * (1 + batcher.tolerance), INT32_MAX));
  const int64_t share = corpus_words / batches_per_update;

  int64_t most = std::max({tolerated, kShortPieceWords, std::min(kLongDocWords, share)});
  std::string reason = "to fit the batches";
  if (batcher.discard_oversize) {
    most = tolerated;
    reason = "in place of discard_oversize";
  }
  const CorpusOptions& corpus = training.train.options;
  if (!corpus.gold_preproc && corpus.max_length > 0 && corpus.max_length <= most) {
    most = std::max<int64_t>(corpus.max_length - 1, 1);
    reason = "for max_length";
  }
  const int64_t piece = std::min(most, std::clamp(batch, kShortPieceWords, kLongDocWords));
  return {static_cast<int32_t>(most), static_cast<int32_t>(piece), std::move(reason)};
}

absl::StatusOr<Pieces> CutIntoPieces(const StoredCorpus& corpus, const PieceRule& rule) {
  Pieces pieces{.rule = rule, .longest_entity = corpus.longest_entity};
  pieces.all.reserve(corpus.docs.size());
  for (int64_t doc = 0; doc < corpus.docs.size(); ++doc) {
    const Piece whole = corpus.docs.Whole(doc);
    if (whole.size() <= rule.most_whole) {
      pieces.all.push_back(whole);
      continue;
    }
    ASSIGN_OR_RETURN(const std::vector<Piece> cut, corpus.docs.Cut(whole, rule.most_in_piece));
    pieces.all.insert(pieces.all.end(), cut.begin(), cut.end());
    if (cut.size() == 1) continue;
    ++pieces.cut_docs;
    pieces.cut_pieces += std::ssize(cut);
  }
  pieces.lengths.reserve(pieces.all.size());
  for (const Piece& piece : pieces.all) pieces.lengths.push_back(piece.size());
  return pieces;
}

}  // namespace peertrain::trainer
