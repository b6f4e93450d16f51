#pragma once

#include "absl/status/statusor.h"
#include "components/pipeline_model.h"
#include "training/batch_plan.h"
#include "training/layers_device.h"
#include "training/memory_estimate.h"
#include "training/train.h"

namespace peertrain::trainer {

// The passes, and the memory that they come to. Refuses a job that cannot fit.
absl::StatusOr<MemoryFactors> SizeJob(const TrainOptions& options, const TrainingConfig& training,
                                      const TrainingData& data, const LayersDevice& layers,
                                      int batches_per_update, BatchPlan& batches);

ModelOptions ModelOptionsFor(const MemoryFactors& job, int threads);

}  // namespace peertrain::trainer
