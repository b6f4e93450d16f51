#pragma once

#include <cstdint>

#include "peertrain/job.h"

namespace peertrain {

// An owner's counters between two updates.
struct Progress {
  // Every batch before this one is applied.
  int64_t position = 0;
  int64_t version = 0;
  // Updates that had any weight.
  int64_t steps = 0;
  int nonfinite_run = 0;
  JobStats stats;
};

}  // namespace peertrain
