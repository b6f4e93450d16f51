#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "config/config.h"

namespace peertrain::trainer {

// Places among a corpus's pieces.
using DocIndices = std::vector<int32_t>;

// Cuts epochs into batches by the rules of spaCy's batchers. The size schedule runs on from one
// epoch to the next.
class Batcher {
 public:
  // `lengths` holds each document's words, and must outlive it.
  Batcher(BatcherConfig config, std::span<const int32_t> lengths)
      : config_(std::move(config)), lengths_(lengths) {}

  // No batch is empty, and no document is left out: see pieces.h for discard_oversize.
  std::vector<DocIndices> Cut(std::span<const int32_t> order);

 private:
  double NextSize() { return config_.size(step_++); }
  std::vector<DocIndices> CutByWords(std::span<const int32_t> order);
  std::vector<DocIndices> CutBySequence(std::span<const int32_t> order);
  std::vector<DocIndices> CutByPadded(std::span<const int32_t> order);

  BatcherConfig config_;
  std::span<const int32_t> lengths_;
  int64_t step_ = 0;
};

// The most that the size schedule reaches, from a sample of its steps.
double LargestSize(const BatcherConfig& config);

// Splits a batch for accumulate_gradient as spaCy does: by length, into `parts` of equal count and
// a remainder. None is empty.
std::vector<DocIndices> MicroBatches(DocIndices docs, std::span<const int32_t> lengths,
                                     int64_t parts);

}  // namespace peertrain::trainer
