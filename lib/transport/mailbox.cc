#include "transport/mailbox.h"

#include <iterator>
#include <utility>

#include "base/status.h"

namespace peertrain {
namespace {

// A frame is closed once it has this much payload. gRPC is fastest with frames that fit the cache.
constexpr int64_t kFullFrameBytes = 256 << 10;
// Shared memory is so quick that only this much is worth waking the peer for during backward.
constexpr int64_t kFullSharedBytes = 2 << 20;
// Less than this costs nothing to speak of in a frame.
constexpr int64_t kLeastSharedBytes = 2 << 10;

int64_t BytesInFrame(const Parcel& parcel) {
  const Payload* payload = PayloadOf(parcel.body);
  return payload != nullptr ? payload->bytes() : 0;
}

}  // namespace

void Mailbox::Post(MessageBody body, Urgency urgency) {
  Parcel parcel{.body = std::move(body)};
  if (peer_reads_arena_ && BytesInFrame(parcel) >= kLeastSharedBytes) {
    Payload& payload = *PayloadOf(parcel.body);
    if (const std::optional<uint64_t> offset = arena_->Store(payload)) {
      parcel.shared_offset = *offset;
      parcel.shared_bytes = std::exchange(payload, {}).bytes();
    }
  }
  waiting_frame_bytes_ += BytesInFrame(parcel);
  waiting_shared_bytes_ += static_cast<int64_t>(parcel.shared_bytes);
  unsent_.push_back(std::move(parcel));
  if (urgency == Urgency::kNow || waiting_frame_bytes_ >= kFullFrameBytes ||
      waiting_shared_bytes_ >= kFullSharedBytes) {
    due_ = unsent_.size();
    waiting_frame_bytes_ = waiting_shared_bytes_ = 0;
  }
}

std::optional<Frame> Mailbox::NextFrame() {
  if (introduced_ && due_ == 0) return std::nullopt;
  Frame frame = blank_;
  frame.reads_your_arena = peer_arena_ != nullptr;
  if (!std::exchange(introduced_, true)) {
    if (arena_ != nullptr) frame.arena = arena_->offer();
    return frame;
  }
  for (int64_t bytes = 0; due_ > 0 && bytes < kFullFrameBytes; --due_) {
    bytes += BytesInFrame(unsent_.front());
    frame.parcels.push_back(std::move(unsent_.front()));
    unsent_.pop_front();
  }
  return frame;
}

void Mailbox::PutBack(Frame frame) {
  due_ += frame.parcels.size();
  unsent_.insert(unsent_.begin(), std::make_move_iterator(frame.parcels.begin()),
                 std::make_move_iterator(frame.parcels.end()));
}

absl::StatusOr<std::vector<Message>> Mailbox::Unpack(Frame frame) {
  if (arena_ != nullptr) {
    if (frame.arena && peer_arena_ == nullptr) peer_arena_ = ArenaReader::Open(*frame.arena);
    peer_reads_arena_ |= frame.reads_your_arena;
  }
  std::vector<Message> messages;
  for (Parcel& parcel : frame.parcels) {
    if (parcel.shared_offset != 0) {
      Payload* payload = PayloadOf(parcel.body);
      if (payload == nullptr || peer_arena_ == nullptr) {
        return absl::InternalError("a frame uses shared memory where it must not");
      }
      ASSIGN_OR_RETURN(*payload, peer_arena_->Borrow(parcel.shared_offset, parcel.shared_bytes));
    }
    messages.push_back(
        {frame.job, frame.epoch, frame.sender, blank_.sender, std::move(parcel.body)});
  }
  return messages;
}

}  // namespace peertrain
