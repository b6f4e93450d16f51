#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "peertrain/recovery.h"
#include "training/job_state.h"
#include "training/output_folder.h"

namespace peertrain::trainer {

// All that goes back when the job returns to a snapshot: this worker's JobState and what it has
// written. It is older than the training loop, because Worker::Join restores too.
class JobRecord {
 public:
  // `output` is the value of --output, or empty.
  JobRecord(const std::string& output, Arrival arrival);

  // Recovery's hooks.
  absl::StatusOr<std::string> Save();
  absl::Status Restore(const Restart& restart);

  // Call it once Worker::Join has returned.
  void BeginTraining();

  // The job's clock: the age of its first processes, without the time between a stop and --resume.
  double Seconds() const;

  JobState& state() { return state_; }
  const JobState& state() const { return state_; }
  // Null without --output. Only rank 0 may write to it.
  OutputFolder* output() { return output_ ? &*output_ : nullptr; }
  // Rises whenever the rank, the workers and the next batch may have changed.
  int64_t restarts() const { return restarts_; }
  // The batches that lay behind at the last restart.
  int64_t restarted_at() const { return restarted_at_; }

 private:
  JobState state_;
  std::optional<OutputFolder> output_;
  bool late_;
  std::optional<double> began_training_at_;
  double clock_offset_ = 0;
  int64_t restarts_ = 0;
  int64_t restarted_at_ = 0;
};

}  // namespace peertrain::trainer
