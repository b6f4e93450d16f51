// What workers tell of their doings, for people to see. Nothing in a job's result depends on it.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "peertrain/job.h"

namespace peertrain {

inline constexpr std::chrono::seconds kPulseInterval{1};

enum class Phase { kData, kCompute, kWait, kOptimizer, kPause };

struct PhaseField {
  const char* name;
  double TimeSplit::*seconds;
};
// By Phase.
inline constexpr PhaseField kPhases[] = {{"data", &TimeSplit::data},
                                         {"compute", &TimeSplit::compute},
                                         {"wait", &TimeSplit::wait},
                                         {"optimizer", &TimeSplit::optimizer},
                                         {"pause", &TimeSplit::pause}};

struct TraceSpan {
  Phase phase = Phase::kData;
  // -1 for none.
  int64_t batch = -1;
  // In microseconds; the start is on the host's calendar clock.
  int64_t start = 0;
  int64_t length = 0;
};

struct Pulse {
  // Of its own shard.
  int64_t version = 0;
  int64_t shard_bytes = 0;
  JobStats job;
  WorkerStats worker;
  // Over the last few seconds.
  double batches_per_second = 0;
  double items_per_second = 0;
  std::string items_name;
  // What it is waiting for, if anything, and for how long it has.
  std::string awaited;
  double waited_seconds = 0;
  // Since the last pulse, in a job that is traced.
  std::vector<TraceSpan> spans;
};

}  // namespace peertrain
