#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "absl/status/statusor.h"
#include "components/pipeline_model.h"
#include "config/config.h"
#include "training/batch_plan.h"
#include "training/micro_batches.h"
#include "training/training_data.h"

namespace peertrain::trainer {

struct LaidOutBatch {
  std::vector<BatchLayout> passes;
  int64_t docs = 0;
  int64_t words = 0;
};

// Keeps the layouts of a worker's next few batches, so that each is made once, and can be made
// while a GPU computes an earlier batch. The arguments must outlive it.
class LaidOutBatches {
 public:
  LaidOutBatches(const TrainingConfig& training, const TrainingData& data, const PassSizes& sizes,
                 BatchPlan& plan, PipelineModel& network)
      : training_(training), data_(data), sizes_(sizes), plan_(plan), network_(network) {}

  // Valid until it is released.
  absl::StatusOr<const LaidOutBatch*> At(int64_t index);
  // Null if the job has no such batch, or after an error, which At reports.
  const LaidOutBatch* Ahead(int64_t index);
  void ReleaseBefore(int64_t index);
  // Releases all, since other batches will fall to this worker from `index` on.
  void RestartAt(int64_t index);

 private:
  const TrainingConfig& training_;
  const TrainingData& data_;
  const PassSizes& sizes_;
  BatchPlan& plan_;
  PipelineModel& network_;
  std::map<int64_t, LaidOutBatch> batches_;
  // Released, and kept for their memory.
  std::vector<LaidOutBatch> spare_;
};

}  // namespace peertrain::trainer
