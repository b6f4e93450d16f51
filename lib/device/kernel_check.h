// Compares a Device with plain arithmetic. Needs only the standard library.
#pragma once

#include <string>
#include <vector>

#include "device/device.h"

namespace peertrain {

struct KernelResult {
  // Such as "Adam step".
  std::string name;
  // The first difference, or the device's failure; empty when it passed.
  std::string problem;
};

// Makes every call of a fresh device, at odd sizes, empty ones included. Takes a few megabytes.
std::vector<KernelResult> CheckDeviceKernels(Device& device);

}  // namespace peertrain
