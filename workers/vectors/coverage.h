#pragma once

#include <cstdint>
#include <span>

#include "vectors/vectors.h"

namespace peertrain::trainer {

// How much of a corpus has vectors.
struct VectorCoverage {
  // Distinct.
  int64_t words = 0;
  int64_t covered_words = 0;
  // Each occurrence.
  int64_t tokens = 0;
  int64_t covered_tokens = 0;
};

// keys[i], a value of vectors.attr(), occurs counts[i] times. A key may be listed twice, and is no
// word if it never occurs.
VectorCoverage MeasureCoverage(const Vectors& vectors, std::span<const uint64_t> keys,
                               std::span<const int64_t> counts);

}  // namespace peertrain::trainer
