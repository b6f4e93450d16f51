#include "checks/kernel_checks.h"

#include <algorithm>
#include <array>

#include "checks/cases.h"
#include "nn/cpu/cpu_device.h"

namespace peertrain::trainer {
namespace {

std::vector<Snapshot> RunRound(const Case& check, uint64_t seed, Trial& trial) {
  trial.BeginRound(seed);
  check.run(trial);
  return trial.EndRound();
}

// Two sets of values take turns, twice. A GPU captures a graph in the second round, or in the third
// if its working memory grew in the first, and so replays it with other values and dropout keys.
Difference RunCase(const Case& check, Device& device, Device& reference, Precision precision) {
  Trial expected(reference, precision, check.values, check.rows);
  Trial actual(device, precision, check.values, check.rows);
  std::array<std::vector<Snapshot>, 2> results;
  double worst_error = 0;
  for (const int seed : {0, 1}) {
    results[seed] = RunRound(check, seed, actual);
    const Difference difference = Compare(RunRound(check, seed, expected), results[seed]);
    worst_error = std::max(worst_error, difference.worst_error);
    if (difference.description.empty()) continue;
    return {worst_error, (seed == 0 ? "" : "in a second call, ") + difference.description};
  }
  for (const int seed : {0, 1}) {
    const std::string difference = CompareBits(results[seed], RunRound(check, seed, actual));
    if (!difference.empty()) return {worst_error, "when a call is repeated, " + difference};
  }
  return {worst_error};
}

}  // namespace

std::vector<KernelResult> CheckKernels(Device& device, const KernelCheckOptions& options) {
  std::vector<Case> cases;
  AddMatrixCases(options.large, cases);
  AddBlockCases(options.large, cases);
  AddStateCases(options.large, cases);
  AddOutputCases(options.large, cases);
  AddTransformerCases(options.large, cases);
  AddAttentionCases(options.large, cases);

  CpuDevice reference(ReferenceKernels(), 1);
  std::vector<KernelResult> results;
  for (const Case& check : cases) {
    if (!options.only.empty() && check.kernel != options.only) continue;
    auto result = std::find_if(results.begin(), results.end(),
                               [&](const KernelResult& r) { return r.kernel == check.kernel; });
    if (result == results.end()) result = results.insert(result, {.kernel = check.kernel});

    const Difference difference = RunCase(check, device, reference, options.precision);
    ++result->cases;
    result->worst_error = std::max(result->worst_error, difference.worst_error);
    if (result->passed() && !difference.description.empty()) {
      result->failure = Join(check.shape, check.rows == Rows::kStrided ? ", strided" : "", ": ",
                             difference.description);
    }
  }
  return results;
}

}  // namespace peertrain::trainer
