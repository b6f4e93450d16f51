// Trains the toy job over real gRPC, and gives what a serial reference says the result should be.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "peertrain/worker.h"
#include "support/toy_job.h"

namespace peertrain::test {

inline constexpr int kToyBatches = 22;
inline constexpr uint64_t kToySeed = 11;

struct Settings {
  bool adam = true;
  double clip_norm = 0;
  double l2 = 0;
  double weight_decay = 0;
  int quorum = 4;
  int credit = 0;
  // 0 is off.
  double batch_clip = 0;
  double mean_clip = 0;
  double average_decay = 0;
  // The table follows SGD with momentum, and the bias Adagrad. With `custom`, the first of those is
  // a CustomOptimizer.
  bool groups = false;
  bool custom = false;

  Mode mode = Mode::kSync;
  std::optional<int> staleness;
  // For kLocal. With no momentum, the outer optimizer is the default one.
  int local_steps = 3;
  double outer_momentum = 0;
  Wire wire = Wire::kFp32;
  // Instead of Worker::Run.
  bool own_loop = false;
  // If set, an iterator job in which each rank has this many batches.
  std::vector<int> shares;
};

struct Trained {
  absl::Status status;
  std::vector<std::vector<float>> tensors;
  std::string sha256;
  JobStats stats;
  int64_t own_batches = 0;
  std::vector<std::vector<float>> averages;
  int workers = 1;
};

// Runs on each worker's thread before the join. It may choose the device; name_rows is set for it.
using SetUpWorker = std::function<absl::StatusOr<Callbacks>(const ToyJob&, JobOptions&)>;
absl::StatusOr<Callbacks> OnCpu(const ToyJob& job, JobOptions& options);

// By rank. Train requires that all succeed.
std::vector<Trained> TryToTrain(const ToyJob& job, const Settings& settings, int workers,
                                const SetUpWorker& set_up);
std::vector<Trained> Train(const ToyJob& job, const Settings& settings, int workers,
                           const SetUpWorker& set_up = OnCpu);

// With two batches that are not finite, and an update of four without weight.
ToyJob AwkwardJob(int scale, bool row_transport = true);

void CheckAgainstSerialReference(const Trained& trained, const ToyJob& job,
                                 const Settings& settings);

}  // namespace peertrain::test
