// The host memory that a worker is expected to take at its peak.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "peertrain/model.h"
#include "schema/model_spec.h"
#include "training/memory_bound.h"
#include "training/memory_plan.h"
#include "training/micro_batches.h"
#include "training/mode_options.h"
#include "training/training_data.h"

namespace peertrain::trainer {

// The activations of one row in training.
int64_t BytesPerRow(const ModelSpec& spec);

int64_t CountParameters(const Model& model);

// Snapshots that take more lie on disk; see docs/reliability.md.
inline constexpr int64_t kMostSnapshotBytes = 256 << 20;
inline constexpr int64_t kScoringBytesPerWord = 48;

// About what the library takes for a worker, in bytes, by the tables in docs/architecture.md.
struct LibraryMemory {
  int64_t values = 0;
  int64_t gradients = 0;
  // With the averages, and the copy of them that is scored.
  int64_t optimizer = 0;
  // Peers' gradients, early sums and packed rows.
  int64_t exchange = 0;
  // On the host or its disk: all of rank 0's snapshots, and a single one of its shard.
  int64_t snapshots = 0;
  int64_t snapshot_of_shard = 0;

  int64_t on_device() const { return values + gradients + optimizer + exchange; }
};

// A batch names at most `named_rows` of a table. A GPU reserves room for all.
LibraryMemory MemoryOfLibrary(const Model& model, const ModeOptions& exchange,
                              const OptimizerConfig& optimizer, int workers, int quorum,
                              int64_t named_rows = INT64_MAX);

struct MemoryFactors {
  const TrainingData& data;
  const TrainingConfig& training;
  PassBounds bounds;
  PassSizes sizes;
  int64_t parameters = 0;
  int64_t library_bytes = 0;
  int workers = 1;
  // With a transformer, it takes the place of the estimate below.
  std::optional<MemoryPlan> plan;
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

// Prints the plan, or the estimate if there is a bound, and where corpora lie if that is on disk.
void PrintMemory(const MemoryFactors& factors);

}  // namespace peertrain::trainer
