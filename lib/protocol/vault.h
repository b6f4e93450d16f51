#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "protocol/membership.h"
#include "protocol/message.h"
#include "protocol/snapshot_layout.h"

namespace peertrain {

// Floats on their way from their holders.
struct Transfer {
  std::shared_ptr<Blob> blob;
  absl::Status status;
  // Slices that have yet to come.
  int64_t due = 0;

  bool over() const { return due == 0 || !status.ok(); }
};

// The parts of snapshots that a worker holds. It gives slices of them to peers, and fetches
// others'. It outlives memberships, and like a Participant does no I/O but its blobs'.
class Vault {
 public:
  using MakeBlob = std::function<absl::StatusOr<std::shared_ptr<Blob>>(int64_t floats)>;
  // A few of these at a time keep a link busy, and hold up no gradient for long.
  static constexpr int64_t kSliceFloats = 1 << 16;

  explicit Vault(MakeBlob make_blob, int64_t slice_floats = kSliceFloats)
      : make_blob_(std::move(make_blob)), slice_floats_(slice_floats) {}

  // Forgets all that was on its way.
  void Enter(const Membership& membership, int rank);

  absl::StatusOr<std::shared_ptr<Blob>> Allocate(int64_t floats) { return make_blob_(floats); }
  // Also answers those who asked for it too early.
  void Put(Holding holding, std::shared_ptr<Blob> blob);
  // Null if it has no such part.
  std::shared_ptr<Blob> Find(Holding holding) const;
  // Drops the parts of these snapshots, and all that waits for them.
  void DropIf(const std::function<bool(uint64_t snapshot)>& doomed);
  std::vector<Holding> holdings() const;

  // Puts the extents side by side in a new blob. `holders` has a rank for each part; a part that is
  // here is read at once.
  std::shared_ptr<const Transfer> Fetch(uint64_t snapshot, const std::vector<Extent>& extents,
                                        const std::vector<int>& holders);

  // An error means that the sender broke the protocol, and changes nothing.
  absl::Status Receive(Message message);
  std::vector<Message> TakeOutgoing() { return outbox_.Take(); }

 private:
  struct Asked {
    std::shared_ptr<Transfer> transfer;
    SliceRequest request;
    // Where each of its ranges goes.
    std::vector<int64_t> places;
    int64_t floats = 0;
  };
  struct Peer {
    std::deque<Asked> unsent;
    // By serial.
    std::map<int64_t, Asked> sent;
    // Its requests for parts that are not cut yet.
    std::vector<SliceRequest> early;
  };

  absl::Status Receive(int from, SliceRequest request);
  absl::Status Receive(int from, const Slice& slice);
  void Answer(int to, const SliceRequest& request, const std::shared_ptr<Blob>& part);
  void SendRequests(int holder);
  static void Store(const Asked& asked, std::span<const float> floats);
  void Store(const Asked& asked, const Payload& payload);

  const MakeBlob make_blob_;
  const int64_t slice_floats_;
  std::map<Holding, std::shared_ptr<Blob>> parts_;

  uint64_t job_ = 0;
  uint32_t epoch_ = 0;
  Outbox outbox_{0, 0, 0};
  std::vector<Peer> peers_;
  int64_t serial_ = 0;
  std::vector<float> received_;
};

}  // namespace peertrain
