#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "protocol/node.h"

namespace peertrain {

struct NodeSpec {
  JobLayout layout;
  ShardPlan plan;
  UpdateRule rule;
};

// A job in kLocal is two in kSync. In the inner one a worker is alone. The shared one is an
// iterator job whose batches are rounds of local steps, and whose gradients are the changes.
struct ParticipantSpec {
  // `outer` is for kLocal.
  ParticipantSpec(const JobLayout& layout, std::span<const ParamSpec> params,
                  const UpdateRule& rule, const UpdateRule& outer, ChunkLimits limits = {});

  NodeSpec shared;
  std::optional<NodeSpec> inner;
  int local_steps = 0;
};

// One worker's side of the protocol, in any mode.
//
// Does no I/O, reads no clock and starts no thread: equal call sequences give equal results. The
// caller serializes calls and carries the messages of shared(). For each task it calls:
//
//   Prepare(task)        best just after the previous batch's Begin, but never within a pause; a
//                        batch that has not begun may be prepared again, or give way to a pause
//   Begin()              once ready()
//   current().pusher()   in a batch: GradientOf, Push, and at last PushRemaining
//   Device::EndTask      which waits for a GPU, so it is left to the caller
//   EndBatch or EndPause the latter only once all workers have begun that pause or barrier
class Participant {
 public:
  // The values are zero until shared().Initialize or Assign.
  Participant(const ParticipantSpec& spec, Device& device);

  // The one that peers talk to.
  Node& shared() { return shared_; }
  const Node& shared() const { return shared_; }
  // The one whose values and gradients the running task uses.
  Node& current() { return inner_ && in_batch_ ? *inner_ : shared_; }

  void OnStep(const Owner::StepWatch& watch);

  // That of the batch after the last one begun.
  int64_t next_batch() const;
  // `rows` is for a batch, and by tensor; it may be empty.
  void Prepare(Task task, RowSets rows);
  bool ready() const;
  // Whom the prepared task is waiting for, in words. Requires !ready().
  std::string DescribeWait() const { return shared_.DescribeWait(); }
  // A tensor that is held up by that.
  int AwaitedTensor() const { return shared_.AwaitedTensor(); }
  void Begin();
  void EndBatch(double loss, double weight, const std::vector<Tuning>& tunings = {});
  void EndPause() { shared_.EndPause(); }

  // As Owner::halted.
  const absl::Status& halted() const;

 private:
  bool in_round() const { return in_batch_ || round_.batches > 0; }
  void EndRound();

  Device& device_;
  Node shared_;
  // The rest is for kLocal.
  std::optional<Node> inner_;
  const int local_steps_;
  std::optional<Task> prepared_;
  bool in_batch_ = false;
  BatchOutcome round_{.weight = 0, .batches = 0};
};

}  // namespace peertrain
