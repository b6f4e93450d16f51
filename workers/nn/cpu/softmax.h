#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

namespace peertrain::trainer {

// In place. Any value that is not finite spoils the result.
inline void Softmax(std::span<float> values) {
  float top = -std::numeric_limits<float>::infinity();
  for (const float value : values) top = std::max(top, value);
  float sum = 0;
  for (float& value : values) {
    value = std::exp(value - top) + 0 * value;
    sum += value;
  }
  const float scale = 1 / sum;
  for (float& value : values) value *= scale;
}

}  // namespace peertrain::trainer
