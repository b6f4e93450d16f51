#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace peertrain {

// Estimates the training time that one snapshot takes from a worker. A large one's copy trickles
// along beside the gradients for minutes, so the time until it is done says far too much.
class SnapshotMeter {
 public:
  using Clock = std::chrono::steady_clock;

  explicit SnapshotMeter(Clock::time_point cut_at) : cut_at_(cut_at) {}

  // Copying, during which the worker can serve nobody.
  void AddWork(Clock::duration time) { work_ += time; }
  void AddTraffic(int64_t bytes, bool of_snapshot) {
    bytes_ += bytes;
    if (of_snapshot) snapshot_bytes_ += bytes;
  }

  // The work, and of the other time the snapshot's share in the traffic, as if the link were all
  // that held the job up.
  double SecondsAt(Clock::time_point now) const {
    const std::chrono::duration<double> whole = now - cut_at_;
    const auto work = std::min<std::chrono::duration<double>>(work_, whole);
    const double share = bytes_ > 0 ? static_cast<double>(snapshot_bytes_) / bytes_ : 1;
    return (work + share * (whole - work)).count();
  }

 private:
  Clock::time_point cut_at_;
  Clock::duration work_{0};
  int64_t bytes_ = 0;
  int64_t snapshot_bytes_ = 0;
};

}  // namespace peertrain
