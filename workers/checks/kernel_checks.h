#pragma once

#include <string>
#include <vector>

#include "nn/device.h"
#include "nn/gpu_device.h"

namespace peertrain::trainer {

struct KernelCheckOptions {
  // What the device multiplies in, which sets the tolerances.
  Precision precision = Precision::kFp32;
  // Adds the reference model's widths at thousands of rows, and so takes several times as long.
  bool large = false;
  // If not empty, only the kernel of this name is checked.
  std::string only = {};
};

struct KernelResult {
  // The method of Device, such as "MaxoutBlock".
  std::string kernel;
  int cases = 0;
  // The largest difference from the reference, as a share of what rounding may explain.
  double worst_error = 0;
  // The first case that failed, with its shape and what differed; otherwise empty.
  std::string failure;

  bool passed() const { return failure.empty(); }
};

// Runs every kernel of `device` on awkward shapes, and compares it with the CPU's reference
// kernels. Each case also has to repeat bit for bit. A GpuDevice that has failed fails every check:
// its failure() then says why.
std::vector<KernelResult> CheckKernels(Device& device, const KernelCheckOptions& options = {});

}  // namespace peertrain::trainer
