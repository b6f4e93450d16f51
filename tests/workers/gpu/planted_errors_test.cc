// The checks must fail when a kernel is wrong, and name it.

#include <set>

#include "checks/kernel_checks.h"
#include "workers/gpu/faulty_device.h"
#include "workers/gpu/test_gpu.h"

namespace peertrain::trainer {
namespace {

TEST_CASE("A planted error fails its kernel's check and no other, with the cause") {
  struct Plant {
    Fault fault;
    const char* kernel;
    const char* words;
  };
  using enum Fault;
  const Plant plant = GENERATE(
      Plant{kWritesPastRow, "Zero", "the memory beside y is 0"},
      Plant{kIgnoresStride, "FillRows", "strided"},
      Plant{kStopsAfterOneTile, "AddColumnSums", "1283 rows"},
      Plant{kVariesInLastBit, "AddColumnSums", "when a call is repeated"},
      Plant{kRoundsToTf32, "Multiply", "c[0, 0]"}, Plant{kReadsWhatItOverwrites, "Multiply", "nan"},
      Plant{kKeepsFirstDropoutKey, "Gather", "in a second call"},
      Plant{kOverwritesGradient, "GatherBackward", "d_table["},
      Plant{kLastTieWins, "MaxoutBlock", "winners["},
      Plant{kChangesInput, "MaxoutBlockBackward", "normalized["},
      Plant{kForgetsClosedRow, "CloseStates", "hidden["}, Plant{kStartsWalksClosed, "RunWalks", ""},
      Plant{kHidesNan, "TransitionLoss", "a NaN score: loss[0, 0] is 0"},
      Plant{kReadsWrongWeights, "StatesBackward", "d_tokens["},
      Plant{kForgetsSmoothing, "ClassLoss", "scores["}, Plant{kSumsForMean, "PoolBackward", "dx["},
      Plant{kAddsToStaleRows, "MultiplySparse", "nan"},
      Plant{kForgetsEpsilon, "NormalizeSum", "scales["},
      Plant{kSwapsDropouts, "NormalizeSumBackward", "d_gain["},
      Plant{kKeepsGeluInput, "GeluBackward", "x["},
      Plant{kAttendsAcrossSequences, "Attend", "3 sequences"},
      Plant{kForgetsDropoutBackward, "AttendBackward", "d_qkv["});
  FaultyDevice device(plant.fault);
  std::set<std::string> failed;
  for (const KernelResult& result : CheckKernels(device)) {
    if (result.passed()) continue;
    failed.insert(result.kernel);
    INFO(result.failure << "\nshould say: " << plant.words);
    CHECK(result.failure.find(plant.words) != std::string::npos);
  }
  CHECK(failed == std::set<std::string>{plant.kernel});
}

TEST_CASE("Rounding to TF32 passes when that precision was asked for") {
  FaultyDevice device(Fault::kRoundsToTf32);
  const auto results = CheckKernels(device, {.precision = Precision::kTf32, .only = "Multiply"});
  REQUIRE(results.size() == 1);
  CheckNone(results[0].failure);
  CHECK(results[0].worst_error > 0);
}

}  // namespace
}  // namespace peertrain::trainer
