// Cuts batches into passes that fit the memory reserved at the start. The size of a pass follows
// from the job alone, never from the memory that happens to be free, because results depend on it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "training/batch_plan.h"
#include "training/pieces.h"

namespace peertrain::trainer {

// In the rows of a layout: words, and `margin` rows of padding around each document.
struct PassSizes {
  int margin = 0;
  // A pass is cut at this size. 0 for no limit.
  int64_t limit = 0;
  // But a document is cut only to fit this many, so that entities stay whole and context stays
  // small.
  int64_t least = 0;
  // No pass is larger.
  int64_t largest = 0;
  // Of the first epoch.
  int64_t largest_batch = 0;
  int64_t mean_batch_words = 0;

  // With a limit: the most that one document, or a part of it, may take.
  int64_t most_for_doc() const { return std::max(limit, least); }
};

// What a piece of a document adds to its words: padding and context, at both ends.
inline constexpr int kMarginsOfPiece = 4;

// `wanted` is from PassRows, or 0 for the default: no limit on a CPU, and on a GPU enough for the
// first epoch's batches, within bounds. PassSizes::least is at least `uncut`.
PassSizes SizePasses(BatchPlan& plan, const Pieces& pieces, int margin, int64_t wanted, bool on_gpu,
                     int64_t uncut = 0);

// How many pieces ReadForPasses cuts further.
int64_t CountCutForPasses(const DocStore& store, const Pieces& pieces, const PassSizes& sizes);

// Appends the piece with its context, cut further if one pass cannot hold it. `size_of` is
// for where a document can take more of a pass than its words do.
absl::Status ReadForPasses(const DocStore& store, Piece piece, const PassSizes& sizes,
                           std::vector<Doc>& docs,
                           const std::function<int64_t(const Doc&)>& size_of = nullptr);

// Cuts each of `parts` further, keeping the order. None is empty.
std::vector<DocIndices> CutPasses(const std::vector<DocIndices>& parts,
                                  std::span<const int32_t> lengths, const PassSizes& sizes);

}  // namespace peertrain::trainer
