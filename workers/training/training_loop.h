#pragma once

#include <optional>

#include "absl/status/status.h"
#include "components/pipeline_model.h"
#include "config/config.h"
#include "peertrain/worker.h"
#include "training/batch_plan.h"
#include "training/job_record.h"
#include "training/layers_device.h"
#include "training/memory_plan.h"
#include "training/micro_batches.h"
#include "training/progress_table.h"
#include "training/train.h"
#include "training/training_data.h"

namespace peertrain::trainer {

// What a worker that has joined trains with.
struct TrainingParts {
  const TrainOptions& options;
  const Config& config;
  const TrainingData& data;
  const Model& model;
  BatchPlan& plan;
  const PassSizes& pass_sizes;
  const std::optional<MemoryPlan>& memory_plan;
  // What the config's learning rate is multiplied by.
  double rate_scale;
  const LayersDevice& layers;
  PipelineModel& network;
  Worker& worker;
  JobRecord& record;
  // Set while this worker is rank 0. Whoever prints must erase its bar first.
  std::optional<ProgressTable>& table;
};

// Computes this worker's batches and its share of each evaluation, until the job ends.
absl::Status RunTrainingLoop(const TrainingParts& parts);

}  // namespace peertrain::trainer
