// Vectorized sums and optimizer steps over consecutive floats. Callers flush denormals.
#pragma once

#include <cstdint>
#include <span>

#include "device/device.h"

namespace peertrain::cpu {

struct Term {
  const float* values = nullptr;
  float scale = 1;
};

// `count` floats of earlier + Σ scale·values, added in this order. A null `earlier` is zeros.
struct Sum {
  int64_t count = 0;
  float* earlier = nullptr;
  std::span<const Term> terms;
};

// What a step changes. The arrays of `state` are `state_stride` apart, and `average` may be null.
struct Stepped {
  float* values = nullptr;
  float* state = nullptr;
  int64_t state_stride = 0;
  float* average = nullptr;
};

const char* InstructionSet();

double SumOfSquares(const float* values, int64_t count);
// to = scale·sum. `to` may be sum.earlier.
void Evaluate(const Sum& sum, float scale, float* to);
// For the built-in rules. Zeroes sum.earlier.
void Step(const StepRule& rule, const Sum& sum, const Stepped& stepped);
// average += gain·(values − average)
void MoveAverage(float gain, const float* values, int64_t count, float* average);

}  // namespace peertrain::cpu
