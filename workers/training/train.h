#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "config/overrides.h"
#include "peertrain/placement.h"
#include "training/layers_device.h"
#include "training/mode_options.h"

namespace peertrain::trainer {

struct TrainOptions {
  std::string config_file;
  std::vector<Override> overrides;
  // Empty saves nothing.
  std::string output;
  // A pipeline whose tokenizer rules to use, or empty.
  std::string tokenizer;
  ModeOptions exchange;
  // The most words in one pass, or 0 for the device's default.
  int micro_batch = 0;
  ComputeOptions compute;
  // 1 adds the settings and each label's scores; 2 adds a line for each batch.
  int verbosity = 0;
  Placement placement;
};

// This worker's part in `peertrain train`. Rank 0 prints and saves.
absl::Status Train(const TrainOptions& options);

}  // namespace peertrain::trainer
