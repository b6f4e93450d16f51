#include "device/device.h"

#include <hwy/targets.h>

#include <cstdlib>
#include <iostream>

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

TEST_CASE("The CPU's kernels reach the end of a tensor of over 2^31 bytes") {
  if (std::getenv("PEERTRAIN_FULL_TESTS") == nullptr) {
    std::cout << "left out: a test of 3 GiB; set PEERTRAIN_FULL_TESTS\n";
    return;
  }
  constexpr int64_t kCols = 1000;
  constexpr uint32_t kLastRow = 540'000;
  constexpr int64_t kSize = (kLastRow + 1) * kCols;
  const auto device = MakeCpuDevice();
  const DeviceFloats values = device->Allocate(kSize);
  float& last = values[kSize - 1];

  for (const Encoding encoding : {Encoding::kBfloat16, Encoding::kInt8}) {
    const Region all{values.get(), kSize, {}, encoding};
    last = 127;
    const Exported exported = device->ExportValues({&all, 1}, /*snapshot=*/false);
    last = 0;
    device->Import(exported.parts, {&all, 1});
    CHECK(last == 127);
  }

  const std::vector<float> gradient(kCols, 7);
  const Addend addend{gradient.data(), {&kLastRow, 1}};
  ChunkWork chunk{.size = kSize, .cols = kCols, .addends = {&addend, 1}, .values = values.get()};
  device->Step({.common = {.rate = 1}}, {&chunk, 1});
  CHECK(last == 120);
  chunk.rows = addend.rows;
  device->Step({.common = {.rate = 1}}, {&chunk, 1});
  CHECK(last == 113);
  CHECK(device->Measure(1, {&chunk, 1}).Total() == 49 * kCols);
}

}  // namespace
}  // namespace peertrain::test
