// Whole frames between workers on one host, with no system call while the receiver is looking.
//
// An arena's control area holds its worker's doorbell, and then a ring for each rank that it sends
// to. A slot of a ring is 0, or names the block of the arena in which a frame lies.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <thread>

#include "absl/status/statusor.h"
#include "transport/frame.h"
#include "transport/shared_arena.h"

namespace peertrain {

// The size of the control area that lanes need.
int64_t LaneControlBytes(int workers);

// Both directions between this worker and one peer. Not thread-safe.
class SharedLane {
 public:
  // Null if the peer's arena has no ring for this rank. `own` must outlive the lane.
  static std::unique_ptr<SharedLane> Open(SharedArena& own, int rank,
                                          std::shared_ptr<ArenaReader> theirs, int peer);

  // False, with nothing sent, when the ring or the arena is full.
  [[nodiscard]] bool Send(const Frame& frame);

  bool HasFrame() const;
  // Requires HasFrame().
  absl::StatusOr<Frame> Receive();

 private:
  SharedLane(SharedArena& own, int rank, std::shared_ptr<ArenaReader> theirs, int peer);

  SharedArena& own_;
  const std::shared_ptr<ArenaReader> theirs_;
  uint64_t* const outgoing_;
  uint64_t* const incoming_;
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
};

// A thread that empties a worker's lanes when no other does. Waking it costs a sender as much as a
// small exchange takes, so while another thread polls, it turns the doorbell off and only naps.
class LaneWatcher {
 public:
  // `drain` must take every frame that was in a lane when it was called.
  LaneWatcher(SharedArena& own, std::function<void()> drain);
  ~LaneWatcher();

  void NotePoll() { polled_.store(true, std::memory_order_relaxed); }

 private:
  void Watch();

  uint32_t& doorbell_;
  const std::function<void()> drain_;
  std::atomic<bool> polled_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace peertrain
