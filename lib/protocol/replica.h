#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "protocol/context.h"
#include "protocol/shard_state.h"
#include "protocol/subscription.h"

namespace peertrain {

// The values that a worker's tasks read. It pulls for one task at a time. Where owners step early
// it keeps asking for newer versions, and a batch begins on the newest that has come.
class Replica {
 public:
  Replica(Context& context, const ShardState& own);

  // For a batch: the tensors that travel whole and `rows` of the others, at `version` or later.
  // It replaces an earlier request.
  void Request(int64_t version, const RowSets& rows);
  // For a pause: all but the sparse tables, in fp32.
  void RequestAll(int64_t pause);

  // An error means that the sender broke the protocol, and changes nothing.
  absl::Status Receive(int from, Values values);

  // An owner that has not sent what the request needs.
  std::optional<int> AwaitedOwner() const;
  // An owner that may be sending from its own memory, and so must not be let step again yet.
  std::optional<int> OwnerYetToAnswer() const;

  // Puts the newest values in place; they hold still until the task ends. Requires no
  // AwaitedOwner().
  void Pin(int64_t own_version);
  void EndBatch() { pinned_ = false; }
  void EndPause();
  // By rank, the oldest version that the pinned values have of that owner.
  const std::vector<int64_t>& versions() const { return versions_; }
  const float* ValuesOf(int tensor) const;

 private:
  void Follow(Subscription& subscription) const;
  void Store(const Subscription& subscription, const std::vector<Values>& messages);
  Region PlaceOf(const Order& order, size_t piece, Encoding encoding);
  void CopyOwn(const Order& order, Encoding encoding);

  Context& context_;
  const ShardState& own_;
  // The other ranks that own something.
  std::vector<int> peers_;
  // By rank. This worker's own hold only their orders.
  std::vector<Subscription> whole_;
  std::vector<Subscription> rows_;
  std::vector<std::shared_ptr<const Order>> whole_orders_;
  // By tensor: a sparse table's named rows, and the floats that the request needs there.
  std::vector<GrowingBuffer> tables_;
  std::vector<int64_t> table_floats_;

  int64_t required_version_ = 0;
  bool for_pause_ = false;
  bool pinned_ = false;
  std::vector<int64_t> versions_;
  // Of the copy of this worker's own chunks, when they are not stepped in place.
  int64_t own_version_ = -1;
};

}  // namespace peertrain
