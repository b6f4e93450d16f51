// An owner's work on chunks in host memory, as in Device.
#pragma once

#include <span>

#include "device/device.h"

namespace peertrain::cpu {

void Accumulate(std::span<const ChunkWork> chunks);
SquareSum Measure(float scale, std::span<const ChunkWork> chunks);
void Step(const StepRule& rule, std::span<const ChunkWork> chunks);

}  // namespace peertrain::cpu
