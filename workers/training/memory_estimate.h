// The host memory that a worker is expected to take at its peak.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "peertrain/model.h"
#include "schema/model_spec.h"
#include "training/memory_bound.h"
#include "training/micro_batches.h"
#include "training/mode_options.h"
#include "training/training_data.h"

namespace peertrain::trainer {

// The activations of one row in training.
int64_t BytesPerRow(const ModelSpec& spec);

int64_t CountParameters(const Model& model);

// About what the library takes on the device, by the table in docs/architecture.md.
int64_t LibraryBytes(const Model& model, const ModeOptions& exchange, int workers, int quorum);

struct MemoryFactors {
  const TrainingData& data;
  const TrainingConfig& training;
  PassBounds bounds;
  PassSizes sizes;
  int64_t parameters = 0;
  int64_t library_bytes = 0;
  int workers = 1;
};

// In bytes, for rank 0, which takes the most. Static vectors are left out: a host maps them once.
struct MemoryEstimate {
  int64_t program = 0;
  // The distinct words, the documents' index and order, and the documents that are not on disk.
  int64_t corpora = 0;
  // Values, gradients, the optimizer's state, snapshots and saving.
  int64_t model = 0;
  // Passes, their layouts and the longest dev document.
  int64_t batches = 0;
  // Mostly for the longest document. It is given back before the two above are taken.
  int64_t reading = 0;

  int64_t total() const;
  // "about 150M: program 48M, corpora 12M, ..."
  std::string Describe() const;
};

MemoryEstimate EstimateMemory(const MemoryFactors& factors);

// Refuses a --max-memory that the estimate exceeds, with the least that would do.
absl::Status CheckMemoryBound(const MemoryFactors& factors);

// Prints the estimate if there is a bound, and where corpora lie if that is on disk.
void PrintMemory(const MemoryFactors& factors);

}  // namespace peertrain::trainer
