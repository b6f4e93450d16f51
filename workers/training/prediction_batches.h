#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "schema/doc.h"

namespace peertrain::trainer {

// Documents that are predicted together.
struct PredictionBatch {
  std::vector<const Doc*> docs;
  // Each one's place among all documents.
  std::vector<size_t> places;
  int64_t words = 0;
};

// Runs of documents, bounded by words; a longer document goes alone, and empty ones are left out.
// The cut does not depend on who computes the batches, so neither do the predictions.
std::vector<PredictionBatch> CutForPrediction(std::span<const Doc> docs, bool on_gpu = false);

// The share of `rank`, when the batches are dealt so that all workers get about the same words.
std::vector<PredictionBatch> ShareOf(std::vector<PredictionBatch> batches, int rank, int workers);

}  // namespace peertrain::trainer
