// Says whether CUDA promises that an earlier access came before the present one, or whether it only
// happened to in this run. Time here is a counter that ticks at each piece of work, block and
// barrier.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "cuda_emulator/core/grid.h"

namespace peertrain::emulator {

// For each stream, how many of its pieces of work are promised to be done.
class VectorClock {
 public:
  uint64_t operator[](size_t stream) const { return stream < counts_.size() ? counts_[stream] : 0; }
  void Raise(size_t stream, uint64_t count);
  void Raise(const VectorClock& other);

 private:
  std::vector<uint64_t> counts_;
};

// A piece of work that has begun.
struct Begun {
  const char* name = "";
  const void* kernel = nullptr;
  // Its place in its stream, from 1.
  uint64_t count = 0;
  uint64_t first_time = 0;
  uint64_t last_time = 0;

  std::string Describe() const;
};

class Timeline {
 public:
  uint64_t now() const { return now_; }
  int thread() const { return thread_; }
  uint64_t block_time() const { return block_time_; }
  const Begun& work() const { return *work_; }

  // `done` is what the work has waited for.
  void BeginWork(size_t stream, Begun work, const VectorClock& done);
  void BeginBlock() { block_time_ = barrier_time_ = ++now_; }
  void EnterThread(int thread) { thread_ = thread; }
  void PassBarrier() { barrier_time_ = ++now_; }
  void PassWarpBarrier(int warp) { warp_times_[warp] = ++now_; }

  [[gnu::always_inline]] bool ComesFirst(uint64_t time, int thread) const {
    if (time < settled_time_) return true;
    if (time >= barrier_time_) {
      return thread == thread_ || (thread / kWarpLanes == thread_ / kWarpLanes &&
                                   time < warp_times_[thread / kWarpLanes]);
    }
    return time >= work_time_ ? time >= block_time_ : FindRival(time) == nullptr;
  }

  // The work of another stream that ran at that time, if the present work did not wait for it.
  const Begun* FindRival(uint64_t time) const;

 private:
  uint64_t now_ = 0;
  int thread_ = 0;
  // When the earliest of the rivals began, or else the present work.
  uint64_t settled_time_ = 0;
  uint64_t work_time_ = 0;
  uint64_t block_time_ = 0;
  uint64_t barrier_time_ = 0;
  std::array<uint64_t, kMostBlockThreads / kWarpLanes> warp_times_{};
  Begun* work_ = nullptr;
};

extern Timeline timeline;

}  // namespace peertrain::emulator
