#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "device/device.h"

namespace peertrain::cpu {

// Rows of a large table are not in the cache, so each is asked for this many rows before its use.
inline constexpr size_t kRowsAhead = 8;

// The hardware takes over for the rest of a long row.
[[gnu::always_inline]] inline void PrefetchRow(const float* row, int64_t cols) {
  constexpr int64_t kLineFloats = 16;
  const int64_t count = std::min(cols, 8 * kLineFloats);
  for (int64_t i = 0; i < count; i += kLineFloats) __builtin_prefetch(row + i);
  __builtin_prefetch(row + count - 1);
}

// Calls visit(start, count) on each stretch of the region, in order.
template <typename Visit>
void ForEachRun(const Region& region, const Visit& visit) {
  if (region.size == 0) return;
  if (region.rows.empty()) return visit(region.data, region.size);
  const int64_t cols = region.cols();
  for (size_t i = 0; i < region.rows.size(); ++i) {
    if (i + kRowsAhead < region.rows.size()) {
      PrefetchRow(region.data + region.rows[i + kRowsAhead] * cols, cols);
    }
    visit(region.data + region.rows[i] * cols, cols);
  }
}

}  // namespace peertrain::cpu
