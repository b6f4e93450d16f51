#include "training/micro_batches.h"

#include <algorithm>
#include <numeric>

#include "base/status.h"
#include "components/size_buckets.h"

namespace peertrain::trainer {
namespace {

// Room for a size schedule to grow, at little cost in memory.
constexpr int64_t kLeastGpuRows = 16384;
// Holds a batch of 100,000 words, in under 2 GB with the reference model.
constexpr int64_t kMostGpuRows = 131072;
constexpr int64_t kLeastCutRows = 256;

int64_t RowsWithContext(const DocStore& store, Piece piece, int margin) {
  const int32_t after = store.lengths()[piece.doc] - piece.words.end;
  return std::min(margin, piece.words.start) + piece.size() + std::min(margin, after) + 2 * margin;
}

bool FitsInPass(const DocStore& store, Piece piece, const PassSizes& sizes) {
  return sizes.limit == 0 || RowsWithContext(store, piece, sizes.margin) <= sizes.most_for_doc();
}

}  // namespace

PassSizes SizePasses(BatchPlan& plan, const Pieces& pieces, int margin, int64_t wanted, bool on_gpu,
                     int64_t uncut) {
  const int64_t around_piece = int64_t{kMarginsOfPiece} * margin;
  PassSizes sizes{.margin = margin,
                  .limit = wanted,
                  .least = std::max({uncut, kLeastCutRows, 2 * around_piece,
                                     pieces.longest_entity + around_piece})};
  const auto rows_of = [&](int64_t words, int64_t docs) {
    return words + (docs + 1) * margin + std::min(docs, pieces.cut_pieces) * 2 * margin;
  };
  for (int64_t index = 0; index < plan.batches().value_or(index + 1); ++index) {
    const PlannedBatch& batch = plan.At(index);
    if (index > 0 && batch.epoch > 1) break;
    sizes.largest_batch = std::max(sizes.largest_batch, rows_of(batch.words, batch.docs.size()));
    sizes.mean_batch_words = batch.words_so_far / (index + 1);
  }
  if (wanted == 0 && on_gpu) {
    sizes.limit = PaddedRows(std::clamp(sizes.largest_batch, kLeastGpuRows, kMostGpuRows));
  }

  const std::vector<int32_t>& lengths = pieces.lengths;
  const int64_t corpus =
      rows_of(std::accumulate(lengths.begin(), lengths.end(), int64_t{0}), lengths.size());
  const int64_t longest = rows_of(*std::max_element(lengths.begin(), lengths.end()), 1);
  sizes.largest = sizes.limit == 0
                      ? corpus
                      : std::max(std::min(sizes.limit, corpus), std::min(sizes.least, longest));
  return sizes;
}

int64_t CountCutForPasses(const DocStore& store, const Pieces& pieces, const PassSizes& sizes) {
  return std::count_if(pieces.all.begin(), pieces.all.end(),
                       [&](Piece piece) { return !FitsInPass(store, piece, sizes); });
}

absl::Status ReadForPasses(const DocStore& store, Piece piece, const PassSizes& sizes,
                           std::vector<Doc>& docs,
                           const std::function<int64_t(const Doc&)>& size_of) {
  const int64_t around = int64_t{kMarginsOfPiece} * sizes.margin;
  int64_t most = FitsInPass(store, piece, sizes) ? piece.size() : sizes.most_for_doc() - around;
  if (size_of && piece.size() > sizes.least - around) {
    ASSIGN_OR_RETURN(const Doc whole, store.Read(piece, sizes.margin));
    // Parts are uneven, so they are cut a little short.
    if (const int64_t size = size_of(whole) + 2 * sizes.margin; size > sizes.limit) {
      most =
          std::min(most, std::max(sizes.least - around, piece.size() * sizes.limit / size * 7 / 8));
    }
  }
  ASSIGN_OR_RETURN(const std::vector<Piece> parts, store.Cut(piece, static_cast<int32_t>(most)));
  for (const Piece& part : parts) {
    if (size_of && parts.size() > 1) {
      RETURN_IF_ERROR(ReadForPasses(store, part, sizes, docs, size_of));
    } else {
      ASSIGN_OR_RETURN(docs.emplace_back(), store.Read(part, sizes.margin));
    }
  }
  return absl::OkStatus();
}

std::vector<DocIndices> CutPasses(const std::vector<DocIndices>& parts,
                                  std::span<const int32_t> lengths, const PassSizes& sizes) {
  if (sizes.limit == 0) return parts;
  std::vector<DocIndices> passes;
  for (const DocIndices& part : parts) {
    int64_t room = -1;
    for (const int32_t doc : part) {
      const int64_t rows = lengths[doc] + sizes.margin;
      if (rows > room) {
        passes.emplace_back();
        room = sizes.limit - sizes.margin;
      }
      passes.back().push_back(doc);
      room -= rows;
    }
  }
  return passes;
}

}  // namespace peertrain::trainer
