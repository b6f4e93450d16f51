// Where a job's time goes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "peertrain/job.h"

namespace peertrain::trainer {

struct TimePart {
  const char* name;
  double TimeSplit::*seconds;
};
inline constexpr TimePart kTimeParts[] = {{"data", &TimeSplit::data},
                                          {"compute", &TimeSplit::compute},
                                          {"wait", &TimeSplit::wait},
                                          {"optimizer", &TimeSplit::optimizer},
                                          {"pause", &TimeSplit::pause}};

inline double TotalSeconds(const TimeSplit& split) {
  double total = 0;
  for (const TimePart& part : kTimeParts) total += split.*part.seconds;
  return total;
}

// From 0 to 1, and 0 of no time at all.
inline double ShareOfTime(const TimeSplit& split, const TimePart& part) {
  const double total = TotalSeconds(split);
  return total > 0 ? split.*part.seconds / total : 0;
}

struct WorkerTime {
  WorkerInfo info;
  TimeSplit since_joining;
  // Since the workers last changed, and so without recoveries.
  TimeSplit lately;
  int64_t batches_lately = 0;
};

// As of an evaluation.
struct JobTime {
  // Of the mean worker, over the whole job.
  TimeSplit split;
  // By rank.
  std::vector<WorkerTime> workers;
  // Empty unless waiting dominates.
  std::string advice;
};

}  // namespace peertrain::trainer
