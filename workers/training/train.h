#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "config/overrides.h"
#include "peertrain/placement.h"
#include "training/layers_device.h"
#include "training/mode_options.h"
#include "training/recovery_options.h"

namespace peertrain::trainer {

struct Config;
struct MemoryFactors;

struct TrainOptions {
  std::string config_file;
  // For `peertrain pretrain`.
  bool pretrain = false;
  std::vector<Override> overrides;
  // Empty saves nothing.
  std::string output;
  // A pipeline whose tokenizer rules to use, or empty.
  std::string tokenizer;
  ModeOptions exchange;
  bool no_word_dropout = false;
  // The most words in one pass, or 0 for the device's default.
  int micro_batch = 0;
  // For each worker, in bytes, or 0 for no bound.
  int64_t max_memory = 0;
  ComputeOptions compute;
  bool precision_given = false;
  RecoveryOptions recovery;
  // 1 adds the settings and each label's scores; 2 adds a line for each batch.
  int verbosity = 0;
  Placement placement;
  // If set, Train returns what this does once the job is loaded and accepted, and joins no peers.
  std::function<absl::Status(const Config&, const MemoryFactors&)> instead_of_training;
};

// This worker's part in `peertrain train` or `pretrain`. Rank 0 prints and saves. Cancelled when
// the job was stopped or this worker has left it, with an empty message where another worker tells
// of that.
absl::Status Train(TrainOptions options);

}  // namespace peertrain::trainer
