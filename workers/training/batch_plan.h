#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "config/config.h"
#include "training/batcher.h"

namespace peertrain::trainer {

struct PlanOptions {
  BatcherConfig batcher;
  uint64_t seed = 0;
  // As in TrainingConfig.
  int64_t max_steps = 0;
  int64_t max_epochs = 0;
  int batches_per_update = 1;
  // What a document costs on top of its words, in words: the encoder's padding.
  int doc_overhead = 0;
};

struct PlannedBatch {
  DocIndices docs;
  int64_t words = 0;
  // From 1.
  int64_t epoch = 0;
  // In this batch and all before it.
  int64_t words_so_far = 0;
};

// Says which documents each batch of a job holds, as a pure function of the documents' lengths and
// the options. Batches are cut as spaCy cuts them, and then ordered so that those of one update
// cost about the same. Epochs are planned when they are first needed.
class BatchPlan {
 public:
  // `lengths` holds the words of each document or piece, at least one, and must outlive the plan.
  BatchPlan(std::span<const int32_t> lengths, PlanOptions options);

  // The job's length. There is none without a limit, or when max_epochs is too far off to count
  // the batches in a moment; the job then ends once PastLastEpoch says so.
  std::optional<int64_t> batches() const { return batches_; }
  bool PastLastEpoch(int64_t batches_done) const {
    return last_epoch_end_ && batches_done >= *last_epoch_end_;
  }

  // Requires index < batches(). The batch stays until it is released.
  const PlannedBatch& At(int64_t index);
  // Frees the batches before `index`, which may be lower than last time. Asking for one again
  // plans its epoch anew.
  void ReleaseBefore(int64_t index);

 private:
  // How far planning has come.
  struct Progress {
    Batcher batcher;
    int64_t epochs = 0;
    int64_t words = 0;
    // Too few for an update, so they join the next epoch's.
    std::vector<DocIndices> left_over;
    // Batches from `first` on.
    std::deque<PlannedBatch> ready;
    int64_t first = 0;
  };

  std::vector<DocIndices> CutEpoch(Batcher& batcher, int64_t epoch) const;
  void CountBatches();
  void PlanEpoch();
  void Mark();
  void DropBefore(int64_t index);
  void Append(DocIndices docs);

  std::span<const int32_t> lengths_;
  PlanOptions options_;
  Progress progress_;
  // Starts of epochs to go back to, ascending. None has batches ready.
  std::vector<Progress> marks_;
  int64_t released_ = 0;
  std::optional<int64_t> batches_;
  std::optional<int64_t> last_epoch_end_;
};

}  // namespace peertrain::trainer
