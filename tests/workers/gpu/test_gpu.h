#pragma once

#include <cstdlib>

#include "gpu_check/first_gpu.h"
#include "support/test.h"

namespace peertrain::trainer {

inline void CheckNone(const std::string& failure) {
  INFO(failure);
  CHECK(failure.empty());
}

// The first GPU, real or emulated. Without one it says so, and the test has nothing to do.
inline std::unique_ptr<gpu_check::FirstGpu> OpenTestGpu() {
  std::string problem;
  auto gpu = gpu_check::FirstGpu::Open(problem);
  if (gpu != nullptr) return gpu;
  // Whoever names modules expects them to run.
  if (std::getenv("PEERTRAIN_MODULE_PATH") != nullptr) FAIL(problem);
  WARN("skipped: " << problem);
  return nullptr;
}

}  // namespace peertrain::trainer
