#pragma once

#include <string>

#include "absl/status/status.h"
#include "components/ner_model.h"
#include "config/config.h"
#include "peertrain/worker.h"
#include "training/batch_plan.h"
#include "training/layers_device.h"
#include "training/micro_batches.h"
#include "training/output_folder.h"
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
  const LayersDevice& layers;
  NerModel& ner;
  Worker& worker;
  // Null on a worker that saves nothing.
  OutputFolder* output;
  // What JobOptions::warn has been told, and the loop has yet to print.
  std::string& library_warning;
};

// Computes this worker's batches and its share of each evaluation, until the job ends.
absl::Status RunTrainingLoop(const TrainingParts& parts);

}  // namespace peertrain::trainer
