#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "protocol/context.h"

namespace peertrain {

// One batch's gradient of one chunk, where the owner's kernels can read it.
struct HeldPiece {
  Piece piece;
  const float* values = nullptr;
  // Keeps the values, unless they lie in this worker's own gradient. Those of a sparse table never
  // do, so they can be held after the sender has its memory back.
  std::shared_ptr<const void> storage;
};

struct SealedBatch {
  Seal seal;
  std::vector<HeldPiece> pieces;
};

// Which of a sender's batches an owner expects.
struct Window {
  // Those before it have been taken.
  int64_t first = 0;
  // Gradients of those from it on have no credit.
  int64_t end = 0;
};

// What an owner has of batches that it has not taken yet. A gradient must wait for its seal, which
// brings the clip factors, and for the batches before it.
class Inbox {
 public:
  explicit Inbox(Context& context) : context_(context) {}

  // Repeated messages are dropped and counted. An error means that the sender broke the protocol,
  // and changes nothing.
  absl::Status Add(int from, Gradient gradient, Window window);
  absl::Status Add(int from, Seal seal, Window window);

  // The batch, once its seal and all of its gradient are here.
  std::optional<SealedBatch> Take(int64_t batch);
  // The last of the shard's chunks that has not come, which backward would make next.
  std::optional<uint32_t> MissingChunk(int64_t batch) const;

  int64_t duplicates() const { return duplicates_; }

 private:
  struct HeldBatch {
    std::optional<Seal> seal;
    std::vector<HeldPiece> pieces;
    // By Chunk::slot.
    std::vector<bool> arrived;
    // Copies of the dense pieces that cannot be read where they arrived.
    std::shared_ptr<float> buffer;
  };

  absl::Status CheckSender(int from, int64_t batch, int64_t version) const;
  Encoding EncodingOf(int from, const Piece& piece) const;
  void Hold(int from, Gradient gradient, HeldBatch& held);

  Context& context_;
  std::map<int64_t, HeldBatch> batches_;
  int64_t duplicates_ = 0;
};

}  // namespace peertrain
