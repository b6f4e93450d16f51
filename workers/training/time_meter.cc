#include "training/time_meter.h"

#include <algorithm>
#include <string>

#include "base/status.h"

namespace peertrain::trainer {
namespace {

// Travels as its bytes, between processes of one program.
struct Reading {
  TimeSplit since_joining;
  TimeSplit since_last_call;
  TimeSplit since_restart;
  int64_t batches_since_restart = 0;
};

TimeSplit Between(const TimeSplit& earlier, TimeSplit later) {
  for (const TimePart& part : kTimeParts) later.*part.seconds -= earlier.*part.seconds;
  return later;
}

}  // namespace

TimeSplit TimeMeter::Own() const {
  TimeSplit own = worker_.worker_stats().seconds;
  const double moved = std::min(prepared_ahead_, own.compute);
  own.compute -= moved;
  own.data += moved;
  return own;
}

void TimeMeter::NoteRestart() {
  at_restart_ = Own();
  batches_at_restart_ = worker_.worker_stats().batches;
}

absl::StatusOr<std::vector<WorkerTime>> TimeMeter::Collect(double job_seconds, TimeSplit& job) {
  const TimeSplit now = Own();
  const Reading own{now, Between(at_last_call_, now), Between(at_restart_, now),
                    worker_.worker_stats().batches - batches_at_restart_};
  ASSIGN_OR_RETURN(const std::vector<std::string> readings,
                   worker_.Gather({reinterpret_cast<const char*>(&own), sizeof own}));
  at_last_call_ = now;

  std::vector<WorkerTime> workers;
  TimeSplit all;
  for (const WorkerInfo& info : worker_.workers()) {
    Reading theirs;
    readings[info.rank].copy(reinterpret_cast<char*>(&theirs), sizeof theirs);
    workers.push_back(
        {info, theirs.since_joining, theirs.since_restart, theirs.batches_since_restart});
    for (const TimePart& part : kTimeParts) {
      all.*part.seconds += theirs.since_last_call.*part.seconds;
    }
  }
  const double passed = std::max(0.0, job_seconds - TotalSeconds(job));
  for (const TimePart& part : kTimeParts) job.*part.seconds += passed * ShareOfTime(all, part);
  return workers;
}

}  // namespace peertrain::trainer
