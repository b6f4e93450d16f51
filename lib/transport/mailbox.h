#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/frame.h"
#include "transport/shared_arena.h"
#include "transport/transport.h"

namespace peertrain {

// Packs the messages for one peer into frames, and unpacks that peer's. A frame costs both workers
// system calls and wake-ups, so messages share one where they can. Not thread-safe.
class Mailbox {
 public:
  // `blank` says who this worker is. With no arena, all payloads travel in frames, both ways.
  Mailbox(Frame blank, SharedArena* arena) : blank_(std::move(blank)), arena_(arena) {}

  void Post(MessageBody body, Urgency urgency);

  // The first frame is an introduction, which is due at once.
  std::optional<Frame> NextFrame();
  // Undoes the last NextFrame, which must not have been the first.
  void PutBack(Frame frame);

  absl::StatusOr<std::vector<Message>> Unpack(Frame frame);

  // Null unless the peer's introduction has offered an arena within reach.
  const std::shared_ptr<ArenaReader>& peer_arena() const { return peer_arena_; }
  // Whether the peer has had this worker's introduction, and could open its arena.
  bool peer_reads_arena() const { return peer_reads_arena_; }

 private:
  const Frame blank_;
  SharedArena* const arena_;
  std::shared_ptr<ArenaReader> peer_arena_;
  bool peer_reads_arena_ = false;
  bool introduced_ = false;

  std::deque<Parcel> unsent_;
  // How many of them are due. The sizes are of those after, which are waiting for company.
  size_t due_ = 0;
  int64_t waiting_frame_bytes_ = 0;
  int64_t waiting_shared_bytes_ = 0;
};

}  // namespace peertrain
