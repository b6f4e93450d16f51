// A GPU replays a batch as a graph only when it has the sizes of an earlier one, so its batches are
// padded to a few sizes. The padding comes last, and has no gradient.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace peertrain::trainer {

// Powers of two while padding costs a GPU nothing, and then four steps to each doubling.
constexpr int64_t PaddedRows(int64_t rows) {
  constexpr int64_t kFewest = 256;
  constexpr int64_t kMostThatAreFree = 4096;
  const auto power = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(rows, kFewest)));
  if (power <= kMostThatAreFree) return power;
  const int64_t step = power / 8;
  return (rows + step - 1) / step * step;
}

// For a batch's distinct words: all of its rows, a half, a quarter or an eighth.
constexpr int64_t PaddedWords(int64_t words, int64_t padded_rows) {
  int64_t padded = padded_rows / 8;
  while (padded < words) padded *= 2;
  return padded;
}

constexpr int64_t PaddedDocs(int64_t docs) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(docs, 32)));
}

}  // namespace peertrain::trainer
