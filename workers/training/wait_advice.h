#pragma once

#include <span>
#include <string>

#include "training/job_time.h"
#include "training/mode_options.h"

namespace peertrain::trainer {

struct WaitingJob {
  // By rank.
  std::span<const WorkerTime> workers;
  ModeOptions exchange;
  int batches_per_update = 1;
  // Of rank 0's host.
  int cores = 1;
};

// One line with the likely cause and what mends it, if at least half of the workers have lately
// waited for longer than they worked. Otherwise, and after too few batches to tell, it is empty.
std::string AdviseOnWaiting(const WaitingJob& job);

}  // namespace peertrain::trainer
