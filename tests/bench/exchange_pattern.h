// What exchange_bench and gloo_bench share: the floats that they send, and their clock.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <span>

namespace peertrain::bench {

// Element i is scale · (i mod kPeriod + 1) + shift. Small whole numbers add up exactly, so every
// element that arrives can be checked, and a prime period shows one that is out of place.
struct Pattern {
  static constexpr int kPeriod = 1021;

  float scale = 0;
  float shift = 0;

  // The sign alternates, so that sums over many rounds stay small.
  static Pattern OfGradient(int64_t round, int rank) {
    return {.scale = round % 2 == 0 ? 1.0f : -1.0f, .shift = 2.0f * static_cast<float>(rank)};
  }

  void Fill(std::span<float> floats) const {
    for (size_t start = 0; start < floats.size(); start += kPeriod) {
      const int count = std::min<size_t>(kPeriod, floats.size() - start);
      for (int i = 0; i < count; ++i) floats[start + i] = At(i);
    }
  }

  bool Matches(std::span<const float> floats) const {
    int wrong = 0;
    for (size_t start = 0; start < floats.size() && wrong == 0; start += kPeriod) {
      const int count = std::min<size_t>(kPeriod, floats.size() - start);
      for (int i = 0; i < count; ++i) wrong += floats[start + i] != At(i) ? 1 : 0;
    }
    return wrong == 0;
  }

  float At(int place) const { return scale * static_cast<float>(place + 1) + shift; }
};

// The mean time of the rounds after a warm-up, in which pages and connections come into use.
class RoundTimer {
 public:
  explicit RoundTimer(int64_t rounds) : rounds_(rounds), warm_up_(2 + rounds / 10) {}

  int64_t rounds_with_warm_up() const { return warm_up_ + rounds_; }

  void Start() { started_ = std::chrono::steady_clock::now(); }
  void Stop() {
    if (stops_++ >= warm_up_) total_ += std::chrono::steady_clock::now() - started_;
  }

  double mean_seconds() const { return total_.count() / static_cast<double>(rounds_); }

 private:
  const int64_t rounds_;
  const int64_t warm_up_;
  int64_t stops_ = 0;
  std::chrono::steady_clock::time_point started_;
  std::chrono::duration<double> total_{};
};

}  // namespace peertrain::bench
