#pragma once

#include <chrono>
#include <thread>

namespace peertrain {

// Polls `done` for a few milliseconds, and returns whether it came true. Most waits for a version
// or for the next kernel are shorter than that, and a core that sleeps is slow to wake.
template <typename Done>
bool SpinUntil(const Done& done) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(3);
  while (!done() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
  return done();
}

}  // namespace peertrain
