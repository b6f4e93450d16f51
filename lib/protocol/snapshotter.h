#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "protocol/node.h"
#include "protocol/vault.h"

namespace peertrain {

// For each rank, the one that keeps a copy of its part: on another host if there is one, and
// otherwise the next. A lone worker has only itself.
std::vector<int> Guardians(const std::vector<Member>& members);

// All parts of a snapshot. It holds on to them, and any thread may read it.
class WholeSnapshot {
 public:
  WholeSnapshot(std::shared_ptr<const SnapshotLayout> layout, Bookmark bookmark,
                std::vector<std::shared_ptr<Blob>> parts)
      : layout_(std::move(layout)), bookmark_(std::move(bookmark)), parts_(std::move(parts)) {}

  const Bookmark& bookmark() const { return bookmark_; }
  int64_t floats() const { return layout_->floats(); }
  // In canonical order.
  absl::Status Read(int64_t offset, std::span<float> floats) const;

 private:
  std::shared_ptr<const SnapshotLayout> layout_;
  Bookmark bookmark_;
  std::vector<std::shared_ptr<Blob>> parts_;
};

// One worker's side of snapshots, over all memberships. Like a Participant it reads no clock, and
// its caller serializes calls and carries the vault's messages. In each membership it calls:
//
//   Enter
//   StartRestore, and once restored(), Load    unless the job begins from nothing
//   and for each snapshot:
//     Cut                                      from Owner's on_cut
//     SetState                                 before the worker's next task, once wants_state()
//     TakeReport                               which goes to the coordinator
//     Settle                                   with its answer; then rank 0 may StartGather
class Snapshotter {
 public:
  explicit Snapshotter(Vault vault) : vault_(std::move(vault)) {}

  Vault& vault() { return vault_; }
  const SnapshotLayout& layout() const { return *layout_; }
  // Of the last membership, if there was one. The cause and the unreachable are left empty.
  std::optional<Past> past() const;

  // Drops every snapshot but the membership's origin. The plan and rule are the shared node's.
  void Enter(const Membership& membership, int rank, const ShardPlan& plan, const UpdateRule& rule);

  // On rank 0, before any worker restores from it.
  void OfferCheckpoint(std::shared_ptr<Blob> floats);
  // From the origin or, without one, from rank 0's checkpoint.
  void StartRestore();
  bool restored() const { return restoring_->over(); }
  absl::Status Load(Node& node);

  // The serial for Node::RequestSnapshot, or 0 while a snapshot is in the making.
  uint32_t next_serial() const { return pending_ ? 0 : settled_ + 1; }
  // Copies the node's shard, and starts to fetch the parts that this worker guards.
  void Cut(uint32_t serial, Node& node);
  bool wants_state() const { return pending_ && !pending_->state; }
  void SetState(std::string state, int64_t paused_at);
  // Whether a snapshot is cut, and its copies are here.
  bool copied() const;
  // Gives each report once.
  std::optional<Held> TakeReport();
  void Settle(const Settlement& settlement);

  // Fetches all of the snapshot that was just settled. The next is not reported before it is here,
  // so nobody drops a part of it too early.
  void StartGather();
  bool gathering() const { return !gathering_.empty(); }
  // Unset while parts are due.
  std::optional<absl::StatusOr<WholeSnapshot>> TakeGathered();

 private:
  struct Pending {
    uint32_t serial = 0;
    absl::Status status;
    Progress progress;
    std::optional<std::string> state;
    int64_t paused_at = 0;
    // By part.
    std::map<int, std::shared_ptr<const Transfer>> copies;
    bool reported = false;
  };

  uint64_t IdOf(uint32_t serial) const { return membership_.snapshots + serial; }
  // From its owner in this membership.
  std::shared_ptr<const Transfer> FetchPart(uint64_t snapshot, int part);

  Vault vault_;
  std::optional<Manifest> manifest_;

  Membership membership_;
  int rank_ = 0;
  std::vector<int> guardians_;
  std::shared_ptr<const SnapshotLayout> layout_;
  std::optional<SnapshotLayout> origin_layout_;
  std::shared_ptr<const Transfer> restoring_;
  std::optional<Pending> pending_;
  uint32_t settled_ = 0;
  // By part.
  std::vector<std::shared_ptr<const Transfer>> gathering_;
};

}  // namespace peertrain
