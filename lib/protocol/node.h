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
#include "protocol/reader.h"
#include "protocol/replica.h"
#include "protocol/snapshot.h"

namespace peertrain {

// As ParamSpec::Initialize, which has no way to fail but to give NaN. InvalidArgument names it.
absl::Status InitialValues(const ParamSpec& param, uint64_t seed, int64_t offset,
                           std::span<float> values);

// An owner, a replica and a pusher, in any mode but kLocal. Participant says how it is driven.
class Node {
 public:
  // The values are zero until Initialize or Assign.
  Node(const JobLayout& layout, ShardPlan plan, const UpdateRule& rule, Device& device);

  // Runs the initializers for what this worker holds and does not pull. InvalidArgument names a
  // value that is not a number.
  absl::Status Initialize(std::span<const ParamSpec> params, uint64_t seed);
  // Sets what this worker holds of the tensor from `offset` on. All workers must do it alike, and
  // before the first task or within a pause.
  void Assign(int tensor, int64_t offset, std::span<const float> values);

  // Writes this worker's part of a snapshot, between two updates.
  absl::Status Save(Blob& part);
  // In the place of Initialize. The floats are SnapshotLayout::NeedsOf this rank.
  absl::Status Load(const Blob& floats);
  // This worker's seals ask for it from now on. Owners cut each snapshot only once.
  void RequestSnapshot(uint32_t serial) { snapshot_ = std::max(snapshot_, serial); }

  // That of the batch after the last one begun.
  int64_t next_batch() const { return next_batch_; }
  void Prepare(Task task, RowSets rows);
  bool ready() const;
  std::string DescribeWait() const;
  int AwaitedTensor() const;
  // A task begins in two steps: the first fixes its values, and the second starts it on the device.
  void Pin();
  void Open();
  void EndBatch(BatchOutcome outcome);
  void EndPause();

  // Of the pinned values.
  const float* ValuesOf(int tensor) const { return replica_.ValuesOf(tensor); }
  int64_t VersionOf(std::span<const int> owners) const;
  // All but the sparse tables.
  std::span<float> values() const { return {context_.values.get(), values_size()}; }

  // In a pause.
  void StartReading(std::vector<Piece> pieces, bool averages) {
    reader_.Start(std::move(pieces), pauses_, averages);
  }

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
  Owner& owner() { return owner_; }
  Pusher& pusher() { return pusher_; }
  Reader& reader() { return reader_; }
  // The most floats that the owner ever held in copies of gradients.
  int64_t pooled_floats() const { return context_.pool.allocated(); }

 private:
  size_t values_size() const { return static_cast<size_t>(plan().model_extent()); }
  bool WaitsAsOwner() const;
  // In slices that a GPU has room for.
  std::vector<std::span<float>> SnapshotSlices(bool all_frozen);
  absl::Status Dispatch(int from, MessageBody body);
  absl::Status ReceiveValues(int from, Values values);
  void RestIfDue();

  Context context_;
  Owner owner_;
  Replica replica_;
  Pusher pusher_;
  Reader reader_;
  std::vector<Message> own_messages_;

  int64_t next_batch_;
  std::optional<Task> prepared_;
  RowSets prepared_rows_;
  // Whether the owners have yet to be told of the prepared pause.
  bool rest_due_ = false;
  // Pauses and barriers, up to the one that the owners were last told of.
  int64_t pauses_ = 0;
  bool in_barrier_ = false;
  uint32_t snapshot_ = 0;
};

}  // namespace peertrain
