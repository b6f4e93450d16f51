// The calls of the thread that computes.

#include <limits>

#include "device/check.h"

namespace peertrain::kernel_check {

void Zeroing(Check& check) {
  Device& device = check.device();
  const DeviceFloats fresh = device.Allocate(kTable);
  if (fresh != nullptr) check.Compare("new memory", check.Get(fresh.get(), kTable), Floats(kTable));
  const Floats values = check.Noise(kExtent);
  float* memory = check.Put(values);
  if (memory == nullptr) return;
  const Rows rows = EveryNth(1, 3);
  const std::vector<Region> regions = RunsAndRows(memory, rows, Encoding::kFloat32);
  // The last float before the table is no gradient.
  device.BeginTask(
      std::array{Region{memory, kRunsExtent - 1}, Region{memory + kRunsExtent, kTable}});
  for (const Region& region : regions) device.OpenGradient(region);
  device.EndTask();
  const Floats after = check.Get(memory, kExtent);
  const Floats opened = Pick(after, memory, regions);
  check.Compare("opened gradients", opened, Floats(opened.size()));
  if (after[kRunsExtent - 1] != values[kRunsExtent - 1]) check.Fail("zeroed between the gradients");
}

void CopyingAndAdding(Check& check) {
  Device& device = check.device();
  for (const int64_t size : {0, 1, 1031}) {
    const Floats on_device = check.Noise(size + 1);
    const Floats first = check.Noise(size);
    const Floats second = check.Noise(size);
    Floats expected = check.Noise(size + 1);
    const float* from = check.Put(on_device);
    float* sum = check.Put(expected);
    float* copy = check.Put(expected);
    if (copy == nullptr) return;

    // The host's buffer is used again as soon as each call returns.
    Floats host = first;
    device.BeginTask({});
    device.Copy(host.data(), size, sum);
    host = second;
    device.Add(0.5f, host.data(), size, sum);
    host = Floats(size);
    device.Add(-3, from, size, sum);
    device.Copy(sum, size, copy);
    device.Copy(copy, size, host.data());
    for (int64_t i = 0; i < size; ++i) expected[i] = first[i] + 0.5f * second[i] - 3 * on_device[i];
    check.Compare("a sum on the host", host, std::span(expected).first(size), 1e-6);
    device.EndTask();
    check.Compare("a sum", check.Get(sum, size + 1), expected, 1e-6);
    check.Compare("its copy", check.Get(copy, size + 1), expected, 1e-6);
  }
}

void Pushing(Check& check, Encoding encoding) {
  Device& device = check.device();
  const Floats values = check.Noise(kExtent);
  float* memory = check.Put(values);
  float* packed = check.Put(check.Noise(kTable));
  if (packed == nullptr) return;
  const Rows rows = EveryNth(0, 2);
  const std::vector<Region> regions = RunsAndRows(memory, rows, encoding);
  const auto runs = std::span(regions).first(kSizes.size());
  const Region packed_rows{packed, regions.back().size};

  Doubles sums(regions.size(), -1);
  device.BeginTask({});
  for (size_t i = 0; i < runs.size(); ++i) device.PushGradient(runs[i], nullptr, &sums[i]);
  const Exported of_runs = device.ExportGradient(runs);
  device.PushGradient(regions.back(), packed, &sums.back());
  const Exported of_rows = device.ExportGradient({&packed_rows, 1});
  const Floats sent = Pick(values, memory, runs);
  check.Compare("exported gradients", Decode(Read(of_runs), runs), sent,
                encoding == Encoding::kInt8 ? 1.0 / 250 : 0);
  check.Compare("packed rows", Decode(Read(of_rows), {&packed_rows, 1}),
                Pick(values, memory, {&regions.back(), 1}));
  device.EndTask();

  Floats left = values;
  auto next = sent.begin();
  for (const int64_t at : OffsetsOf(runs, memory)) left[at] = *next++;
  check.Compare("pushed gradients", check.Get(memory, kExtent), left);

  Doubles expected;
  for (const Region& region : regions) {
    double& sum = expected.emplace_back();
    for (const double value : Pick(values, memory, {&region, 1})) sum += value * value;
  }
  check.Compare("sums of squares", sums, expected, 1e-5);
}

void NonFiniteNorms(Check& check) {
  using Limits = std::numeric_limits<float>;
  for (const float bad : {Limits::quiet_NaN(), -Limits::infinity(), 1e30f}) {
    for (const int64_t at : {int64_t{0}, kSizes.back() - 1}) {
      Floats values = check.Noise(kSizes.back());
      values[at] = bad;
      const Region gradient{
          check.Put(values), kSizes.back(), {}, at == 0 ? Encoding::kBfloat16 : Encoding::kFloat32};
      double sum = 0;
      check.device().BeginTask({});
      check.device().PushGradient(gradient, nullptr, &sum);
      check.device().EndTask();
      if (std::isfinite(sum)) check.Fail("the sum of squares missed ", bad, " at ", at);
    }
  }
}

}  // namespace peertrain::kernel_check
