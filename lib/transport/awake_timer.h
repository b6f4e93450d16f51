#pragma once

#include <algorithm>
#include <chrono>

namespace peertrain {

// Times a wait that looks up at least once a second. A suspension of any length, as by Ctrl-Z,
// counts as a second: the peers were suspended too, and are not late.
class AwakeTimer {
 public:
  std::chrono::milliseconds awake() {
    const Clock::time_point now = Clock::now();
    awake_ += std::min<Clock::duration>(now - looked_at_, std::chrono::seconds(1));
    looked_at_ = now;
    return std::chrono::floor<std::chrono::milliseconds>(awake_);
  }
  bool HasRun(std::chrono::milliseconds limit) { return awake() >= limit; }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point looked_at_ = Clock::now();
  Clock::duration awake_{0};
};

inline double Seconds(std::chrono::duration<double> duration) { return duration.count(); }

}  // namespace peertrain
