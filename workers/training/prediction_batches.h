#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "corpus/doc_store.h"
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

// Documents [begin, end).
struct DocRun {
  size_t begin = 0;
  size_t end = 0;
  int64_t words = 0;
};

// The share of `rank` in the same batches of documents of these lengths, when they are dealt so
// that all workers get about the same words.
std::vector<DocRun> ShareOf(std::span<const int32_t> lengths, bool on_gpu, int rank, int workers);

// Whole documents, read from a store.
struct ScoringBatch {
  std::vector<Doc> docs;
  std::vector<Reference> references;

  std::vector<const Doc*> DocPointers() const;
};

absl::StatusOr<ScoringBatch> ReadForScoring(const DocStore& store, DocRun run);

}  // namespace peertrain::trainer
