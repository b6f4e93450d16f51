#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "peertrain/worker.h"
#include "training/job_time.h"

namespace peertrain::trainer {

// Collects all workers' times at each evaluation. The Worker must outlive it.
class TimeMeter {
 public:
  explicit TimeMeter(Worker& worker) : worker_(worker) {}

  void NoteRestart();
  // For batches that were prepared within Callbacks::compute.
  void CountAsData(double seconds) { prepared_ahead_ += seconds; }

  // A collective call. Brings `job` up to a total of `job_seconds`: the time since the last call is
  // shared out as today's workers spent theirs, since those that were lost cannot be asked.
  absl::StatusOr<std::vector<WorkerTime>> Collect(double job_seconds, TimeSplit& job);

 private:
  TimeSplit Own() const;

  Worker& worker_;
  double prepared_ahead_ = 0;
  TimeSplit at_last_call_;
  TimeSplit at_restart_;
  int64_t batches_at_restart_ = 0;
};

}  // namespace peertrain::trainer
