#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "protocol/context.h"

namespace peertrain {

// What an owner has of batches that it has not summed yet. A gradient must wait for its seal, which
// brings the clip factors, and for the batches before it.
class Inbox {
 public:
  explicit Inbox(Context& context) : context_(context) {}

  // Both take batches from `summed` on. Stale and repeated messages are dropped and counted. An
  // error means that the sender broke the protocol, and changes nothing.
  absl::Status Add(int from, Gradient gradient, int64_t summed);
  absl::Status Add(int from, Seal seal, int64_t summed);

  // The batch's seal once all of its gradient is here too, and null until then.
  const Seal* Complete(int64_t batch) const;

  // weight · clip · gradient, for one chunk of a complete batch, unless that adds nothing. Valid
  // until the batch's release.
  std::optional<Addend> AddendOf(int64_t batch, const Chunk& chunk) const;

  void Release(int64_t batch);

  int64_t stale() const { return stale_; }
  int64_t duplicates() const { return duplicates_; }
  // Buffers of the shard's size that it ever needed at once.
  int buffers() const { return buffers_; }

 private:
  struct HeldPiece {
    const float* values = nullptr;
    // Keeps values that are read where they arrived.
    std::shared_ptr<const void> storage;
    std::vector<uint32_t> rows;
  };
  struct HeldBatch {
    // By Chunk::slot.
    std::vector<HeldPiece> pieces;
    uint32_t piece_count = 0;
    std::optional<Seal> seal;
    // Copies of the pieces that cannot be read where they arrived.
    DeviceFloats buffer;
  };

  absl::Status CheckSender(int from, int64_t batch) const;
  // Counts the message if so.
  bool DropIfLate(int64_t batch, int64_t version, int64_t summed);
  DeviceFloats TakeBuffer();

  Context& context_;
  std::map<int64_t, HeldBatch> batches_;
  std::vector<DeviceFloats> spare_buffers_;
  int buffers_ = 0;
  int64_t stale_ = 0;
  int64_t duplicates_ = 0;
};

}  // namespace peertrain
