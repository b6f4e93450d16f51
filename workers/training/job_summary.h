// The end of a job.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "training/reports.h"
#include "training/training_loop.h"

namespace peertrain::trainer {

// All workers call it in the last pause, once its evaluation is in the JobState. Rank 0 writes
// summary.json, and only its result is complete.
absl::StatusOr<Summary> Summarize(const TrainingParts& parts, Pause& pause, const JobTime& time,
                                  std::string stopped_by);

// `output` is the value of --output, or empty.
void PrintSummary(const Summary& summary, const std::string& output);

}  // namespace peertrain::trainer
