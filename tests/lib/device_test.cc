#include "device/device.h"

#include <hwy/targets.h>

#include "device/kernel_check.h"
#include "support/test.h"

namespace peertrain::test {
namespace {

TEST_CASE("The CPU's kernels match plain arithmetic on every instruction set") {
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const auto device = MakeCpuDevice();
    for (const KernelResult& result : CheckDeviceKernels(*device)) {
      CAPTURE(device->arithmetic(), result.name);
      INFO(result.problem);
      CHECK(result.problem.empty());
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace
}  // namespace peertrain::test
