// Trains the toy job over real gRPC, and gives what a serial reference says the result should be.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "peertrain/worker.h"
#include "support/toy_job.h"

namespace peertrain::test {

inline constexpr int kToyBatches = 22;

struct Settings {
  bool adam = true;
  double clip_norm = 0;
  double l2 = 0;
  double weight_decay = 0;
  int quorum = 4;
  int credit = 0;
};

struct Trained {
  absl::Status status;
  std::vector<std::vector<float>> tensors;
  std::string sha256;
  JobStats stats;
  int64_t own_batches = 0;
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

// The reference is in double precision, and shares no arithmetic with the library.
void CheckAgainstSerialReference(const Trained& trained, const ToyJob& job,
                                 const Settings& settings);

}  // namespace peertrain::test
