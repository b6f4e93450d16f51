#include "launch/host_fit.h"

#include <cstdlib>

#include "actor/gpu_choice.h"
#include "actor/placement_limits.h"
#include "launch/binding.h"
#include "launch/gpu_probe.h"

namespace peertrain::server {

absl::Status FitToHost(Plan& plan) {
  for (const auto& [name, value] : plan.variables)
    setenv(name.c_str(), value.c_str(), /*replace=*/1);
  if (plan.binds) plan.cores = ShareCores(AffinityMask(), plan.own_workers, plan.threads);
  const bool asked = AsksForGpu(plan.gpus);
  if (!plan.may_use_gpus || (!asked && plan.cores.empty())) return absl::OkStatus();
  const absl::StatusOr<bool> on_gpus = WorkersWouldTakeGpus(plan.gpus);
  // Workers on GPUs lose their cores: the threads that launch, copy and send must run side by side,
  // and a share of the cores may lie far from the worker's GPU.
  if (on_gpus.value_or(false)) plan.cores.clear();
  // With nothing asked, a broken driver is for the workers to report: they may have no use for it.
  return asked ? on_gpus.status() : absl::OkStatus();
}

}  // namespace peertrain::server
