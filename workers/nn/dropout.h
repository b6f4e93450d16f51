#pragma once

#include <cstdint>

#include "peertrain/random.h"

namespace peertrain::trainer {

// A dropout mask that is never stored: forward and backward both work it out from the position.
// The default one keeps everything.
struct Dropout {
  // Multipliers of Chris Wellons's public-domain "lowbias32" hash.
  static constexpr uint32_t kMix1 = 0x7feb352d;
  static constexpr uint32_t kMix2 = 0x846ca68b;

  static constexpr Dropout EachElement(float rate, Random random) {
    return {.key = static_cast<uint32_t>(random.Bits(0)),
            .row_step = 0x9e3779b9,
            .threshold = static_cast<int32_t>(static_cast<double>(rate) * 0x1p31),
            .scale = 1 / (1 - rate)};
  }

  static constexpr Dropout WholeColumns(float rate, Random random) {
    Dropout dropout = EachElement(rate, random);
    dropout.row_step = 0;
    return dropout;
  }

  // The part of the mask whose first element is at this row and column.
  constexpr Dropout From(int64_t row, int64_t col = 0) const {
    const uint32_t offset = static_cast<uint32_t>(row) * row_step + static_cast<uint32_t>(col);
    return {key + offset, row_step, threshold, scale};
  }

  // 0 or `scale`.
  constexpr float Factor(int64_t row, int64_t col) const {
    uint32_t bits = From(row, col).key;
    bits = (bits ^ (bits >> 16)) * kMix1;
    bits = (bits ^ (bits >> 15)) * kMix2;
    return static_cast<int32_t>(bits >> 1) < threshold ? 0 : scale;
  }

  uint32_t key = 0;
  uint32_t row_step = 0;
  int32_t threshold = 0;
  float scale = 1;
};

}  // namespace peertrain::trainer
