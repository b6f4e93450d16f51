#include "absl/strings/str_cat.h"
#include "base/instructions.h"
#include "device/gpu.h"
#include "device/kernel_check.h"
#include "peertrain/worker_device.h"

namespace peertrain {

absl::Status WorkerDevice::CheckKernels() const {
  RETURN_IF_ERROR(LimitInstructions());
  const std::unique_ptr<Device> device = is_gpu() ? gpu_->MakeDevice() : MakeCpuDevice();
  for (const KernelResult& result : CheckDeviceKernels(*device)) {
    if (result.problem.empty()) continue;
    return absl::InternalError(
        absl::StrCat("the check of ", result.name, " failed on ", name_, ": ", result.problem));
  }
  return absl::OkStatus();
}

}  // namespace peertrain
