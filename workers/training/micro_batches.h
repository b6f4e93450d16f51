// Cuts batches into passes that fit the memory reserved at the start. The size of a pass follows
// from the job alone, never from the memory that happens to be free, because results depend on it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "training/batch_plan.h"

namespace peertrain::trainer {

// In the rows of a layout: words, and `margin` rows of padding around each document.
struct PassSizes {
  int margin = 0;
  // A pass is cut at this size, except that a document stays whole. 0 for no limit.
  int64_t limit = 0;
  // No pass is larger.
  int64_t largest = 0;
  int64_t longest_doc = 0;
  // Of the first epoch.
  int64_t largest_batch = 0;
  int64_t mean_batch_words = 0;
};

// `wanted` is --micro-batch, or 0 for the default: no limit on a CPU, and on a GPU enough for the
// first epoch's batches, within bounds.
absl::StatusOr<PassSizes> SizePasses(BatchPlan& plan, std::span<const int32_t> lengths, int margin,
                                     int64_t wanted, bool on_gpu);

// Cuts each of `parts` further, keeping the order. None is empty.
std::vector<DocIndices> CutPasses(const std::vector<DocIndices>& parts,
                                  std::span<const int32_t> lengths, const PassSizes& sizes);

}  // namespace peertrain::trainer
