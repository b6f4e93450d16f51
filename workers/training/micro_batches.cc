#include "training/micro_batches.h"

#include <algorithm>

#include "base/status.h"
#include "components/size_buckets.h"

namespace peertrain::trainer {
namespace {

// Room for a size schedule to grow, at little cost in memory.
constexpr int64_t kLeastGpuRows = 16384;
// Holds a batch of 100,000 words, in under 2 GB with the reference model.
constexpr int64_t kMostGpuRows = 131072;

}  // namespace

absl::StatusOr<PassSizes> SizePasses(BatchPlan& plan, std::span<const int32_t> lengths, int margin,
                                     int64_t wanted, bool on_gpu) {
  PassSizes sizes{.margin = margin, .limit = wanted};
  for (int64_t index = 0; index < plan.batches().value_or(index + 1); ++index) {
    ASSIGN_OR_RETURN(const PlannedBatch* batch, plan.At(index));
    if (index > 0 && batch->epoch > 1) break;
    const int64_t rows = batch->words + (std::ssize(batch->docs) + 1) * margin;
    sizes.largest_batch = std::max(sizes.largest_batch, rows);
    sizes.mean_batch_words = batch->words_so_far / (index + 1);
  }
  if (wanted == 0 && on_gpu) {
    sizes.limit = PaddedRows(std::clamp(sizes.largest_batch, kLeastGpuRows, kMostGpuRows));
  }

  int64_t corpus = margin;
  for (const int64_t length : lengths) {
    corpus += length + margin;
    sizes.longest_doc = std::max(sizes.longest_doc, length + 2 * margin);
  }
  sizes.largest =
      sizes.limit == 0 ? corpus : std::max(std::min(sizes.limit, corpus), sizes.longest_doc);
  return sizes;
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
