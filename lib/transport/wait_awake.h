#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>

namespace peertrain {

// Like wait_for, but a suspension of any length, as by Ctrl-Z, uses up at most a second of the
// timeout. The peers were suspended too, and are not late.
template <typename Done>
bool WaitAwake(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
               std::chrono::milliseconds timeout, const Done& done) {
  constexpr std::chrono::milliseconds kSlice = std::chrono::seconds(1);
  for (; timeout.count() > 0; timeout -= kSlice) {
    if (changed.wait_for(lock, std::min(timeout, kSlice), done)) return true;
  }
  return done();
}

}  // namespace peertrain
