#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "protocol/context.h"

namespace peertrain {

// How a batch went, or a round of kLocal.
struct BatchOutcome {
  double loss = 0;
  double weight = 1;
  // As in Seal.
  int32_t batches = 1;
  int32_t skipped = 0;
  uint32_t snapshot = 0;
  std::vector<Tuning> tunings;
};

// Holds the gradients of this worker's batches, and sends them to their owners as credit allows.
// They are read where backward wrote them, so a buffer is reused only once every owner has summed
// its batch.
class Pusher {
 public:
  explicit Pusher(Context& context);

  // An owner that must sum an earlier batch before there is memory for another.
  std::optional<int> AwaitedOwner() const;

  // `versions` are by owner. Requires no AwaitedOwner().
  void Begin(int64_t batch, RowSets rows, const std::vector<int64_t>& versions);
  const std::vector<uint32_t>& RowsOf(int tensor) const { return rows_[tensor]; }
  // Zeroed at the first call in a batch. Requires !pushed(tensor).
  float* GradientOf(int tensor);
  // The same, but not zeroed, for a caller that fills all of it.
  float* GradientToFill(int tensor);
  void Push(int tensor);
  bool pushed(int tensor) const { return progress_[tensor] >= Progress::kPushed; }
  // Pushes what is left, and holds no piece back for company any more.
  void PushRemaining();
  // Seals the batch. Requires PushRemaining, and then Device::EndTask.
  void End(const BatchOutcome& outcome);

  // `owner` has summed every batch before `summed`.
  void Grant(int owner, int64_t summed);

  // Buffers of the model's size that it ever needed at once.
  int buffers() const { return static_cast<int>(buffers_.size()); }

 private:
  enum class Progress { kUntouched, kOpen, kPushed, kPushedUntouched };

  struct Buffer {
    int64_t batch = -1;
    DeviceFloats gradients;
    // For each tensor that travels by rows, the named rows side by side.
    // A sparse table has no other gradient.
    std::vector<GrowingBuffer> packed;
  };

  struct Route {
    int64_t summed = 0;
    // Collects small pieces, so that they travel together.
    std::vector<Piece> pieces_filling;
    std::vector<Region> regions_filling;
    int64_t filling_size = 0;
    // Of the open batch.
    int64_t version = 0;
    uint32_t pieces = 0;
    std::deque<Gradient> awaiting_credit;
  };

  std::optional<int> OwnerYetToSum(const Buffer& buffer) const;
  Region RegionOf(int tensor) const;
  float* RoomToPack(int tensor, int64_t size);
  void CloseMessage(int owner);
  void SendWhatHasCredit(int owner);

  Context& context_;
  // Oldest batch first; the open batch's is last.
  std::deque<Buffer> buffers_;
  // By rank.
  std::vector<Route> routes_;
  RowSets rows_;
  std::vector<Progress> progress_;
  // By tensor. The device writes them.
  std::vector<double> sums_of_squares_;
  // Laid out as the model: what Wire::kInt8 has rounded away and not yet sent.
  DeviceFloats residuals_;
};

}  // namespace peertrain
