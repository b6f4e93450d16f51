#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>

namespace peertrain {

// Counter-based random numbers. A value depends only on the seed, the forks and its position, so
// any worker can draw any part of a stream, in any order. Key them by batch, never by rank.
class Random {
 public:
  explicit constexpr Random(uint64_t seed) : key_(Mix(seed + kStride)) {}

  // An independent stream for a batch, an epoch, a layer and so on.
  constexpr Random Fork(uint64_t index) const { return Random(key_ ^ Mix(~index)); }
  constexpr Random Fork(std::string_view name) const {
    Random fork = Fork(name.size());
    for (const char letter : name) fork = fork.Fork(static_cast<unsigned char>(letter));
    return fork;
  }

  constexpr uint64_t Bits(uint64_t position) const { return Mix(key_ + (position + 1) * kStride); }

  // In [0, 1).
  constexpr float Uniform(uint64_t position) const {
    return static_cast<float>(Bits(position) >> 40) * 0x1p-24f;
  }

  // In [0, bound). Requires bound > 0.
  constexpr uint64_t Below(uint64_t position, uint64_t bound) const {
    return Bits(position) % bound;
  }

  // Mean 0, variance 1.
  float Normal(uint64_t position) const {
    const uint64_t bits = Bits(position);
    const double radius = (static_cast<double>(bits >> 32) + 1) * 0x1p-32;
    const double turn = static_cast<double>(bits & 0xffffffff) * 0x1p-32;
    return static_cast<float>(std::sqrt(-2 * std::log(radius)) *
                              std::cos(2 * std::numbers::pi * turn));
  }

 private:
  // The constants are SplitMix64's.
  static constexpr uint64_t kStride = 0x9e3779b97f4a7c15;
  static constexpr uint64_t Mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  uint64_t key_;
};

}  // namespace peertrain
