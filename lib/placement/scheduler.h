#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace peertrain {

// What the engine that started this process says of it.
struct Scheduled {
  // "srun", "mpirun" or "torchrun"
  std::string engine;
  // The same for all of a job's ranks, and for no other job that runs at the same time.
  std::string job;
  int rank = 0;
  int workers = 1;
  int local_rank = 0;
  int local_workers = 1;
  int threads = 1;
  // Whether each rank is shown only its own GPU.
  bool has_own_gpu = false;
  // Each rank's, for messages. Empty if the engine does not say.
  std::vector<std::string> hosts;
};

// Unset outside them, as in a batch script itself. Where one runs within another, the inner counts.
absl::StatusOr<std::optional<Scheduled>> FindScheduler();

}  // namespace peertrain
