// One body of checks, on every device.

#include "checks/kernel_checks.h"
#include "cuda_emulator/counts.h"
#include "nn/cpu/cpu_device.h"
#include "workers/gpu/test_gpu.h"

namespace peertrain::trainer {
namespace {

// Returns the number of cases.
int CheckAllPass(Device& device, const KernelCheckOptions& options) {
  const std::vector<KernelResult> results = CheckKernels(device, options);
  CHECK(results.size() == (options.only.empty() ? 28 : 1));
  int cases = 0;
  for (const KernelResult& result : results) {
    INFO(result.kernel);
    CheckNone(result.failure);
    // A real GPU rounds in other ways, so tolerances must have room to spare without one.
    if (!device.is_gpu() || emulator::ReadCounts()) CHECK(result.worst_error < 0.6);
    cases += result.cases;
  }
  return cases;
}

TEST_CASE("The tuned CPU kernels pass the checks") {
  const int threads = GENERATE(1, 3);
  CpuDevice device(TunedKernels(), threads);
  CheckAllPass(device, {.large = threads == 1});
}

TEST_CASE("The CPU's products of bf16 pass the checks") {
  if (!CpuMultipliesBf16()) {
    WARN("skipped: this CPU does not multiply bf16");
    return;
  }
  const int threads = GENERATE(1, 3);
  CpuDevice device(TunedKernels(), threads, Precision::kBf16);
  CheckAllPass(device, {.precision = Precision::kBf16, .large = true, .only = "MultiplyRounded"});
  // It does round.
  CHECK(!CheckKernels(device, {.only = "MultiplyRounded"})[0].passed());
}

TEST_CASE("A GPU's kernels pass the checks without graphs", "[gpu]") {
  const auto gpu = OpenTestGpu();
  if (gpu == nullptr) return;
  const auto device = gpu->MakeLayersDevice(Precision::kFp32, false);
  const auto before = emulator::ReadCounts();
  CheckAllPass(*device, {.large = !gpu->info().emulated()});
  CheckNone(device->failure());
  if (before) CHECK((*emulator::ReadCounts() - *before).graph_launches == 0);
}

TEST_CASE("A GPU's kernels pass the checks in each precision, replayed as graphs", "[gpu]") {
  const auto gpu = OpenTestGpu();
  if (gpu == nullptr) return;
  for (const Precision precision : gpu->precisions()) {
    INFO(NameOf(precision));
    const auto device = gpu->MakeLayersDevice(precision, true);
    const auto before = emulator::ReadCounts();
    const int cases =
        CheckAllPass(*device, {.precision = precision, .large = !gpu->info().emulated()});
    CheckNone(device->failure());
    if (!before) continue;
    // Only the cases with no rows may have nothing to launch.
    const emulator::Counts counts = *emulator::ReadCounts() - *before;
    CHECK(counts.graph_launches - counts.graph_captures >= cases * 3 / 4);
  }
}

}  // namespace
}  // namespace peertrain::trainer
