#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "peertrain/job.h"
#include "training/best_score.h"

namespace peertrain::trainer {

// The trainer's part of a snapshot. Every worker follows the scores, so any worker's will do.
struct JobState {
  // These are as of the last evaluation. Each evaluation is a line of metrics.jsonl.
  int64_t evaluations = 0;
  int64_t batches = 0;
  int64_t words = 0;
  double loss = 0;
  BestScore best;
  double train_seconds = 0;
  double evaluation_seconds = 0;
  TimeSplit time_split;

  // On the job's clock: when the first batch began, when the last evaluation ended, and when this
  // was saved.
  double first_batch_at = 0;
  double resumed_at = 0;
  double saved_at = 0;

  int64_t rollbacks = 0;
};

std::string Serialize(const JobState& state);
// InvalidArgument for what another program or a later version wrote.
absl::StatusOr<JobState> ParseJobState(const std::string& bytes);

}  // namespace peertrain::trainer
