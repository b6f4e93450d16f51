#include "transport/shared_lane.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <string>
#include <utility>

#include "base/status.h"

namespace peertrain {
namespace {

constexpr int64_t kDoorbellBytes = 64;
constexpr int64_t kSlots = 64;
// A slot has the block's offset above these bits, and the frame's size in them.
constexpr int kSizeBits = 32;
// The longest that a frame lies unseen after its receiver has stopped polling.
constexpr std::chrono::microseconds kNap(500);

enum Doorbell : uint32_t { kOff, kArmed };

uint32_t& DoorbellIn(std::span<std::byte> control) {
  return *reinterpret_cast<uint32_t*>(control.data());
}

uint64_t* RingIn(std::span<std::byte> control, int receiver) {
  return reinterpret_cast<uint64_t*>(control.data() + LaneControlBytes(receiver));
}

void Wake(uint32_t& doorbell) { syscall(SYS_futex, &doorbell, FUTEX_WAKE, 1, nullptr, nullptr, 0); }

// All accesses are sequentially consistent: either the sender sees the bell armed, or the watcher,
// having armed it, sees the frame. std::atomic::wait does not reach across processes.
void Ring(uint32_t& doorbell) {
  const std::atomic_ref bell(doorbell);
  if (bell.load() == kArmed && bell.exchange(kOff) == kArmed) Wake(doorbell);
}

// May also return for no reason.
void AwaitRing(uint32_t& doorbell) {
  syscall(SYS_futex, &doorbell, FUTEX_WAIT, kArmed, nullptr, nullptr, 0);
}

}  // namespace

int64_t LaneControlBytes(int workers) {
  return kDoorbellBytes + workers * kSlots * static_cast<int64_t>(sizeof(uint64_t));
}

std::unique_ptr<SharedLane> SharedLane::Open(SharedArena& own, int rank,
                                             std::shared_ptr<ArenaReader> theirs, int peer) {
  if (std::ssize(theirs->control()) < LaneControlBytes(rank + 1)) return nullptr;
  return std::unique_ptr<SharedLane>(new SharedLane(own, rank, std::move(theirs), peer));
}

SharedLane::SharedLane(SharedArena& own, int rank, std::shared_ptr<ArenaReader> theirs, int peer)
    : own_(own),
      theirs_(std::move(theirs)),
      outgoing_(RingIn(own.control(), peer)),
      incoming_(RingIn(theirs_->control(), rank)) {}

bool SharedLane::Send(const Frame& frame) {
  const std::atomic_ref slot(outgoing_[sent_ % kSlots]);
  if (slot.load() != 0) return false;
  const std::string head = EncodeFrameHead(frame);
  Payload bytes{.parts = {std::as_bytes(std::span(head))}};
  for (const Parcel& parcel : frame.parcels) {
    if (const Payload* payload = PayloadOf(parcel.body)) {
      bytes.parts.insert(bytes.parts.end(), payload->parts.begin(), payload->parts.end());
    }
  }
  const std::optional<uint64_t> offset = own_.Store(bytes);
  if (!offset) return false;
  slot.store(*offset << kSizeBits | bytes.bytes());
  ++sent_;
  Ring(DoorbellIn(theirs_->control()));
  return true;
}

bool SharedLane::HasFrame() const {
  return std::atomic_ref(incoming_[received_ % kSlots]).load() != 0;
}

absl::StatusOr<Frame> SharedLane::Receive() {
  const uint64_t slot = std::atomic_ref(incoming_[received_++ % kSlots]).exchange(0);
  ASSIGN_OR_RETURN(Payload bytes, theirs_->Borrow(slot >> kSizeBits, static_cast<uint32_t>(slot)));
  // The head before the payloads leaves them unaligned.
  bytes.readable_in_place = false;
  return DecodeFrame(std::move(bytes));
}

LaneWatcher::LaneWatcher(SharedArena& own, std::function<void()> drain)
    : doorbell_(DoorbellIn(own.control())),
      drain_(std::move(drain)),
      thread_([this] { Watch(); }) {}

LaneWatcher::~LaneWatcher() {
  stopping_ = true;
  // Not Ring: a sender may have been killed after it turned the bell off, and before its Wake.
  std::atomic_ref(doorbell_).store(kOff);
  Wake(doorbell_);
  thread_.join();
}

void LaneWatcher::Watch() {
  const std::atomic_ref bell(doorbell_);
  for (;;) {
    const bool nap = polled_.exchange(false);
    bell.store(nap ? kOff : kArmed);
    if (stopping_) return;
    drain_();
    if (nap) {
      std::this_thread::sleep_for(kNap);
    } else {
      AwaitRing(doorbell_);
    }
  }
}

}  // namespace peertrain
