#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "protocol/agenda.h"
#include "protocol/context.h"
#include "protocol/owner.h"
#include "protocol/pusher.h"
#include "protocol/replica.h"

namespace peertrain {

// One worker's side of the protocol: an owner, a replica and a pusher.
//
// Does no I/O, reads no clock and starts no thread: equal call sequences give equal results. The
// caller serializes calls and carries the messages. For each task of the Agenda it calls:
//
//   Prepare(task)        one task ahead, just after the previous Begin
//   Begin()              once ready()
//   GradientOf, Push     in a batch, and at last PushRest
//   Device::EndTask      which waits for a GPU, so it is left to the caller
//   EndBatch or EndPause the latter only once all workers have begun that pause
class Node {
 public:
  Node(const JobLayout& layout, std::span<const ParamSpec> params, const UpdateRule& rule,
       uint64_t seed, Device& device, ChunkLimits limits = {});

  // `rows` is for a batch, and has an entry for every tensor.
  void Prepare(const Task& task, RowSets rows);
  bool ready() const;
  // Whom the prepared task is waiting for, in words. Requires !ready().
  std::string DescribeWait() const;
  void Begin();

  const float* ValuesOf(int tensor) const;
  float* GradientOf(int tensor) { return pusher_.GradientOf(tensor); }
  void Push(int tensor) { pusher_.Push(tensor); }
  void PushRest() { pusher_.PushRest(); }
  void EndBatch(double loss, double weight);
  void EndPause() { replica_.Unpin(); }

  // An error names a sender that broke the protocol.
  absl::Status Receive(Message message);

  // What there is to send to other workers. Send it before calling DeliverOwn, which may run the
  // optimizer, so that the other owners can run theirs meanwhile.
  std::vector<Message> TakeOutgoing();
  // Handles the messages that TakeOutgoing kept back for this worker itself. False if there were
  // none; otherwise there may be more to send.
  bool DeliverOwn();

  const JobLayout& layout() const { return context_.layout; }
  const ShardPlan& plan() const { return context_.plan; }
  const Owner& owner() const { return owner_; }
  const Pusher& pusher() const { return pusher_; }

 private:
  absl::Status Dispatch(int from, MessageBody body);

  Context context_;
  Owner owner_;
  Replica replica_;
  Pusher pusher_;
  std::optional<Task> prepared_;
  RowSets prepared_rows_;
  std::vector<Message> own_messages_;
};

}  // namespace peertrain
