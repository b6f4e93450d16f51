#include "device/device.h"

#include <hwy/targets.h>

#include <cmath>
#include <limits>

#include "peertrain/random.h"
#include "support/test.h"

namespace peertrain::test {
namespace {

std::vector<float> Noise(int count, int seed) {
  std::vector<float> values(count);
  for (int i = 0; i < count; ++i) values[i] = Random(seed).Normal(i);
  return values;
}

template <typename Body>
void OnEveryInstructionSet(Body body) {
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const auto device = MakeCpuDevice();
    INFO(device->arithmetic());
    body(*device);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_CASE("An element's step has the same bits wherever a chunk border falls") {
  constexpr int kCount = 101;
  OnEveryInstructionSet([](Device& device) {
    const auto step_with_border_at = [&](int border) {
      std::vector<float> values = Noise(kCount, 1), sum = Noise(kCount, 2), mean = Noise(kCount, 3);
      std::vector<float> variance(kCount, 0.3f);
      const std::vector<float> gradient = Noise(kCount, 4);
      for (const auto& [at, count] : {std::pair(0, border), std::pair(border, kCount - border)}) {
        device.AddScaled(0.37f, &gradient[at], count, &sum[at]);
        device.AdamStep({0.3f, 0.01f, 0.1f, 0.99f}, {0.9f, 0.999f, 0.1f, 0.001f, 1e-8f}, count,
                        &sum[at], &mean[at], &variance[at], &values[at]);
      }
      CHECK(sum == std::vector<float>(kCount));
      return values;
    };
    for (const int border : {1, 7, 31, 50, 100}) {
      CHECK(step_with_border_at(border) == step_with_border_at(0));
    }
  });
}

TEST_CASE("A sum of squares is accurate, and finds any value that is not finite") {
  OnEveryInstructionSet([](Device& device) {
    for (const int count : {1, 33, 10'007}) {
      std::vector<float> values = Noise(count, 5);
      double expected = 0;
      for (const double value : values) expected += value * value;
      CHECK(device.SumOfSquares(values.data(), count) == Approx(expected).epsilon(1e-5));
      for (const int at : {0, count - 1}) {
        const float kept = std::exchange(values[at], std::numeric_limits<float>::quiet_NaN());
        CHECK(std::isnan(device.SumOfSquares(values.data(), count)));
        values[at] = kept;
      }
    }
  });
}

}  // namespace
}  // namespace peertrain::test
