// Moves regions of host memory into and out of messages.
#pragma once

#include <span>

#include "device/device.h"

namespace peertrain::cpu {

// Puts the region's floats side by side, rounded if it is in kBfloat16. For a run in that encoding,
// `packed` may be the run itself.
void Pack(const Region& region, float* packed);

// As Device::Import and Device::ExportValues.
void Import(const ByteParts& bytes, std::span<const Region> regions);
Exported Export(std::span<const Region> regions, bool snapshot);

}  // namespace peertrain::cpu
