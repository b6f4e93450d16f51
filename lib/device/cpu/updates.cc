#include "device/cpu/updates.h"

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "base/flush_denormals.h"
#include "device/cpu/arithmetic.h"
#include "device/cpu/rows.h"

namespace peertrain::cpu {
namespace {

// Where sums must be stored to be used, this many are, so that they stay in the cache.
constexpr int64_t kBlockFloats = 4096;
constexpr int64_t kNoLimit = INT64_MAX;

// Cuts chunks into stretches that each addend covers wholly or not at all. A stretch's sum can then
// be formed in registers, as it is used.
class Stretches {
 public:
  // Of at most `longest` floats.
  explicit Stretches(int64_t longest) : longest_(longest) {}

  // Calls visit(offset in the chunk, sum). If the chunk has rows, only for those, and then
  // prefetch(offset) announces each.
  template <typename Visit, typename Prefetch>
  void ForEach(const ChunkWork& chunk, const Visit& visit, const Prefetch& prefetch) {
    passed_rows_.assign(chunk.addends.size(), 0);
    if (chunk.rows.empty()) return Cut(chunk, 0, chunk.size, visit);
    for (size_t i = 0; i < chunk.rows.size(); ++i) {
      if (i + kRowsAhead < chunk.rows.size()) prefetch(chunk.rows[i + kRowsAhead] * chunk.cols);
      const int64_t start = chunk.rows[i] * chunk.cols;
      Cut(chunk, start, start + chunk.cols, visit);
    }
  }

  template <typename Visit>
  void ForEach(const ChunkWork& chunk, const Visit& visit) {
    ForEach(chunk, visit, [](int64_t) {});
  }

 private:
  template <typename Visit>
  void Cut(const ChunkWork& chunk, int64_t at, int64_t end, const Visit& visit) {
    while (at < end) {
      const int64_t count = std::min({FindTerms(chunk, at), end - at, longest_});
      visit(at, Sum{count, chunk.sum != nullptr ? chunk.sum + at : nullptr, terms_});
      at += count;
    }
  }

  // Sets terms_ for the floats from `at` on, and returns for how many they hold.
  int64_t FindTerms(const ChunkWork& chunk, int64_t at) {
    terms_.clear();
    int64_t count = kNoLimit;
    for (size_t index = 0; index < chunk.addends.size(); ++index) {
      const Addend& addend = chunk.addends[index];
      if (addend.rows.empty()) {
        terms_.push_back({addend.values + at, addend.scale});
        continue;
      }
      int64_t& passed = passed_rows_[index];
      const int64_t rows = std::ssize(addend.rows);
      while (passed < rows && addend.rows[passed] * chunk.cols + chunk.cols <= at) ++passed;
      if (passed == rows) continue;
      const int64_t into_row = at - addend.rows[passed] * chunk.cols;
      if (into_row >= 0) {
        terms_.push_back({addend.values + passed * chunk.cols + into_row, addend.scale});
      }
      count = std::min(count, into_row >= 0 ? chunk.cols - into_row : -into_row);
    }
    return count;
  }

  const int64_t longest_;
  // For each addend, how many of its rows end before the current stretch.
  std::vector<int64_t> passed_rows_;
  std::vector<Term> terms_;
};

bool IsZero(const Sum& sum) { return sum.earlier == nullptr && sum.terms.empty(); }

Stepped SteppedFrom(const ChunkWork& chunk, int64_t at) {
  const auto from = [at](float* array) { return array != nullptr ? array + at : nullptr; };
  return {chunk.values + at, from(chunk.state), chunk.size, from(chunk.average)};
}

// How many arrays of state the rule is known to use.
int StateArrays(const StepRule& rule) {
  if (const auto* sgd = std::get_if<SgdScalars>(&rule.kind)) return sgd->momentum != 0 ? 1 : 0;
  return std::holds_alternative<AdamScalars>(rule.kind) ? 2 : 1;
}

void StepCustom(const StepRule& rule, const ChunkWork& chunk, int64_t at, const Sum& sum) {
  alignas(64) std::array<float, kBlockFloats> gradient;
  Evaluate(sum, rule.common.gradient_scale, gradient.data());
  if (sum.earlier != nullptr) std::fill_n(sum.earlier, sum.count, 0.0f);
  const Stepped stepped = SteppedFrom(chunk, at);
  std::get<CustomStep>(rule.kind)({.tensor = chunk.tensor,
                                   .offset = chunk.start + at,
                                   .size = sum.count,
                                   .gradient = gradient.data(),
                                   .values = stepped.values,
                                   .state = stepped.state,
                                   .state_stride = stepped.state_stride});
  if (stepped.average == nullptr) return;
  MoveAverage(rule.average_gain, stepped.values, sum.count, stepped.average);
}

}  // namespace

void Accumulate(std::span<const ChunkWork> chunks) {
  const FlushDenormals flush;
  Stretches stretches(kNoLimit);
  for (const ChunkWork& chunk : chunks) {
    stretches.ForEach(chunk, [](int64_t, const Sum& sum) {
      if (!sum.terms.empty()) Evaluate(sum, 1, sum.earlier);
    });
  }
}

SquareSum Measure(float scale, std::span<const ChunkWork> chunks) {
  const FlushDenormals flush;
  Stretches stretches(kBlockFloats);
  std::array<float, kBlockFloats> mean;
  // Neighbours tend to fall in one bin, and would wait for each other's addition.
  std::array<SquareSum, 4> parts;
  for (const ChunkWork& chunk : chunks) {
    stretches.ForEach(chunk, [&](int64_t, const Sum& sum) {
      if (IsZero(sum)) return;
      Evaluate(sum, scale, mean.data());
      for (size_t i = 0; i < sum.count; ++i) {
        const auto bits = std::bit_cast<uint32_t>(mean[i] * mean[i]);
        parts[i % parts.size()].bins[bits >> 23 & 0xff] += (bits & 0x7fffff) | 0x800000;
      }
    });
  }
  SquareSum total;
  for (const SquareSum& part : parts) total.Add(part);
  total.bins[0] = 0;
  return total;
}

void Step(const StepRule& rule, std::span<const ChunkWork> chunks) {
  const FlushDenormals flush;
  const bool custom = std::holds_alternative<CustomStep>(rule.kind);
  Stretches stretches(custom ? kBlockFloats : kNoLimit);
  for (const ChunkWork& chunk : chunks) {
    const int state_arrays = chunk.state != nullptr ? StateArrays(rule) : 0;
    stretches.ForEach(
        chunk,
        [&](int64_t at, const Sum& sum) {
          if (custom) return StepCustom(rule, chunk, at, sum);
          Step(rule, sum, SteppedFrom(chunk, at));
        },
        [&](int64_t at) __attribute__((always_inline)) {
          PrefetchRow(chunk.values + at, chunk.cols);
          for (int array = 0; array < state_arrays; ++array) {
            PrefetchRow(chunk.state + array * chunk.size + at, chunk.cols);
          }
        });
  }
}

}  // namespace peertrain::cpu
