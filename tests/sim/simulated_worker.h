#pragma once

#include <deque>
#include <functional>

#include "absl/status/status.h"
#include "protocol/participant.h"
#include "sim/meetings.h"
#include "sim/metered_device.h"

namespace peertrain::test {

// Drives a Participant as the actor would, in steps between which anything else can happen.
class SimulatedWorker {
 public:
  SimulatedWorker(const Scenario& scenario, int rank, Workload& workload, Meetings& meetings);

  bool finished() const { return steps_.empty(); }
  bool CanStep() const { return !finished() && (!steps_.front().ready || steps_.front().ready()); }
  absl::Status Step();

  Participant& participant() { return participant_; }
  absl::Status CheckMemory() const;

 private:
  struct Action {
    std::function<absl::Status()> run;
    // Null when there is nothing to wait for.
    std::function<bool()> ready;
  };

  void Then(std::function<void()> action);
  // Puts the next task's Prepare somewhere among the steps that are left, and its Begin after them.
  void PlanNextTask();
  absl::Status BeginBatch();
  Tensors SeenByBatch(int64_t batch);
  void Backward(int64_t batch, int tensor);

  void BeginStop(Task task);
  void PlanLooking(Task task);
  void PlanReading(int tensor, bool averages);
  void PlanMeeting();

  const Scenario& scenario_;
  const int rank_;
  Workload& workload_;
  Meetings& meetings_;
  Dice dice_;
  MeteredDevice device_;
  const ParticipantSpec spec_;
  Participant participant_;
  const int64_t most_floats_;
  Agenda agenda_;
  std::deque<Action> steps_;

  // Stops so far, and this worker's batches since the last one.
  int stretch_ = 0;
  int done_ = 0;
  int64_t meetings_attended_ = 0;
  Sight sight_;
};

}  // namespace peertrain::test
