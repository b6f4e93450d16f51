// Which GPU a worker takes. No I/O: the caller says what there is.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "peertrain/placement.h"
#include "peertrain/worker_device.h"

namespace peertrain {

struct GpuChoice {
  // Unset for the CPU.
  std::optional<GpuInfo> gpu;
  // As WorkerDevice has them.
  std::string why_cpu;
  std::string warning;
};

// What can be said of Placement::gpus without a driver: its form, and that nothing stands twice.
absl::Status CheckGpuList(const std::string& gpus);

// Whether Placement::gpus rules the CPU out.
inline bool AsksForGpu(const std::string& gpus) { return !gpus.empty() && gpus != "none"; }

// The rules of WorkerDevice::Bind. It does not call `survey` when the CPU was asked for.
absl::StatusOr<GpuChoice> ChooseGpu(const Placement& placement, Runs runs,
                                    const std::function<GpuSurvey()>& survey);

// For a GPU that cannot be had: adds how to choose the CPU, if the program could run there.
absl::Status NoUsableGpu(const std::string& cause_and_remedy, Runs runs);

}  // namespace peertrain
