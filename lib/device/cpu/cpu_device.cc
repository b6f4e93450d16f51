#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "base/flush_denormals.h"
#include "device/device.h"

// Highway compiles what follows once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/cpu_device.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace peertrain::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Calls body(tag, index) on whole vectors, then on single lanes. Both run the same operations, so
// an element's bits do not depend on where the range ends.
template <typename Body>
HWY_INLINE void ForEachVector(int64_t count, const Body& body) {
  const hn::ScalableTag<float> whole;
  const auto lanes = static_cast<int64_t>(hn::Lanes(whole));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) body(whole, i);
  for (; i < count; ++i) body(hn::CappedTag<float, 1>(), i);
}

const char* InstructionSet() { return hwy::TargetName(HWY_TARGET); }

double SumOfSquares(const float* values, int64_t count) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  // Short runs in float, added in double, keep large tensors accurate.
  constexpr int64_t kRun = 4096;
  double total = 0;
  int64_t i = 0;
  while (i + 2 * lanes <= count) {
    auto even = hn::Zero(d);
    auto odd = hn::Zero(d);
    for (const int64_t end = std::min(count, i + kRun); i + 2 * lanes <= end; i += 2 * lanes) {
      const auto first = hn::LoadU(d, values + i);
      const auto second = hn::LoadU(d, values + i + lanes);
      even = hn::MulAdd(first, first, even);
      odd = hn::MulAdd(second, second, odd);
    }
    total += hn::GetLane(hn::SumOfLanes(d, hn::Add(even, odd)));
  }
  for (; i < count; ++i) total += values[i] * values[i];
  return total;
}

void AddScaled(float scale, const float* x, int64_t count, float* sum) {
  ForEachVector(count, [=](auto d, int64_t i) HWY_ATTR {
    const auto total = hn::MulAdd(hn::Set(d, scale), hn::LoadU(d, x + i), hn::LoadU(d, sum + i));
    hn::StoreU(total, d, sum + i);
  });
}

void AddScaledRows(float scale, const float* packed, std::span<const uint32_t> rows, int64_t cols,
                   float* table) {
  for (const uint32_t row : rows) {
    AddScaled(scale, packed, cols, table + row * cols);
    packed += cols;
  }
}

// One pass over the values; direction(tag, index, g) is the optimizer's own rule.
template <typename Direction>
HWY_INLINE void Step(StepScalars step, int64_t count, float* sum, float* values,
                     Direction direction) {
  ForEachVector(count, [=](auto d, int64_t i) HWY_ATTR {
    const auto w = hn::LoadU(d, values + i);
    const auto mean = hn::Mul(hn::Set(d, step.gradient_scale), hn::LoadU(d, sum + i));
    const auto g = hn::MulAdd(hn::Set(d, step.l2), w, mean);
    const auto moved = hn::NegMulAdd(hn::Set(d, step.rate), direction(d, i, g), w);
    hn::StoreU(hn::Mul(moved, hn::Set(d, step.keep)), d, values + i);
    hn::StoreU(hn::Zero(d), d, sum + i);
  });
}

void SgdStep(StepScalars step, int64_t count, float* sum, float* values) {
  Step(step, count, sum, values, [](auto, int64_t, auto g) HWY_ATTR { return g; });
}

void AdamStep(StepScalars step, AdamScalars adam, int64_t count, float* sum, float* mean,
              float* variance, float* values) {
  Step(step, count, sum, values, [=](auto d, int64_t i, auto g) HWY_ATTR {
    const auto m = hn::MulAdd(hn::Set(d, adam.beta1), hn::LoadU(d, mean + i),
                              hn::Mul(hn::Set(d, adam.gain1), g));
    const auto v = hn::MulAdd(hn::Set(d, adam.beta2), hn::LoadU(d, variance + i),
                              hn::Mul(hn::Set(d, adam.gain2), hn::Mul(g, g)));
    hn::StoreU(m, d, mean + i);
    hn::StoreU(v, d, variance + i);
    return hn::Div(m, hn::Add(hn::Sqrt(v), hn::Set(d, adam.epsilon)));
  });
}

}  // namespace peertrain::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peertrain {
namespace {

HWY_EXPORT(InstructionSet);
HWY_EXPORT(SumOfSquares);
HWY_EXPORT(AddScaled);
HWY_EXPORT(AddScaledRows);
HWY_EXPORT(SgdStep);
HWY_EXPORT(AdamStep);

class CpuDevice final : public Device {
 public:
  std::string name() const override { return "cpu"; }
  std::string arithmetic() const override { return HWY_DYNAMIC_DISPATCH(InstructionSet)(); }

  DeviceFloats Allocate(int64_t count) override {
    // The optimizer sweeps whole buffers, and rows are read at random: both gain from huge pages.
    constexpr size_t kHugePage = size_t{2} << 20;
    const size_t bytes = count * sizeof(float);
    const std::align_val_t alignment{bytes >= kHugePage ? kHugePage : 64};
    void* memory = ::operator new(bytes, alignment);
    if (bytes >= kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
    std::memset(memory, 0, bytes);
    return {static_cast<float*>(memory),
            [alignment](float* values) { ::operator delete(values, alignment); }};
  }

  void Zero(float* values, int64_t count) override { std::fill_n(values, count, 0.0f); }

  void CopyFromHost(std::span<const std::byte> from, void* to) override {
    std::memcpy(to, from.data(), from.size());
  }

  void ZeroRows(std::span<const uint32_t> rows, int64_t cols, float* table) override {
    for (const uint32_t row : rows) Zero(table + row * cols, cols);
  }

  void GatherRows(const float* table, std::span<const uint32_t> rows, int64_t cols,
                  float* packed) override {
    for (const uint32_t row : rows) packed = std::copy_n(table + row * cols, cols, packed);
  }

  double SumOfSquares(const float* values, int64_t count) override {
    const FlushDenormals flush;
    return HWY_DYNAMIC_DISPATCH(SumOfSquares)(values, count);
  }

  void AddScaled(float scale, const float* x, int64_t count, float* sum) override {
    const FlushDenormals flush;
    HWY_DYNAMIC_DISPATCH(AddScaled)(scale, x, count, sum);
  }

  void AddScaledRows(float scale, const float* packed, std::span<const uint32_t> rows, int64_t cols,
                     float* table) override {
    const FlushDenormals flush;
    HWY_DYNAMIC_DISPATCH(AddScaledRows)(scale, packed, rows, cols, table);
  }

  void SgdStep(const StepScalars& step, int64_t count, float* sum, float* values) override {
    const FlushDenormals flush;
    HWY_DYNAMIC_DISPATCH(SgdStep)(step, count, sum, values);
  }

  void AdamStep(const StepScalars& step, const AdamScalars& adam, int64_t count, float* sum,
                float* mean, float* variance, float* values) override {
    const FlushDenormals flush;
    HWY_DYNAMIC_DISPATCH(AdamStep)(step, adam, count, sum, mean, variance, values);
  }
};

}  // namespace

std::unique_ptr<Device> MakeCpuDevice() { return std::make_unique<CpuDevice>(); }

}  // namespace peertrain
#endif
