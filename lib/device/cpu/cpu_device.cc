#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "base/check.h"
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

// Calls visit(start, count) on each stretch of the region, in order.
template <typename Visit>
void ForEachRun(const Region& region, const Visit& visit) {
  if (region.rows.empty()) return visit(region.data, region.size);
  const int64_t cols = region.cols();
  for (const uint32_t row : region.rows) visit(region.data + row * cols, cols);
}

void Pack(const Region& region, float* packed) {
  ForEachRun(region,
             [&](const float* run, int64_t count) { packed = std::copy_n(run, count, packed); });
}

// Runs are left where they lie; rows are packed.
Exported Export(std::span<const Region> regions) {
  int64_t packed_size = 0;
  for (const Region& region : regions) packed_size += region.rows.empty() ? 0 : region.size;
  const std::shared_ptr<float[]> packed(packed_size > 0 ? new float[packed_size] : nullptr);
  Exported exported{.storage = packed};
  float* next_packed = packed.get();
  for (const Region& region : regions) {
    const float* start = region.data;
    if (!region.rows.empty()) {
      Pack(region, next_packed);
      start = std::exchange(next_packed, next_packed + region.size);
    }
    exported.parts.push_back(std::as_bytes(std::span(start, region.size)));
  }
  return exported;
}

void AddAll(const ChunkWork& chunk, float* sum) {
  for (const Addend& addend : chunk.addends) {
    if (addend.rows.empty()) {
      HWY_DYNAMIC_DISPATCH(AddScaled)(addend.scale, addend.values, chunk.size, sum);
    } else {
      HWY_DYNAMIC_DISPATCH(AddScaledRows)
      (addend.scale, addend.values, addend.rows, chunk.cols, sum);
    }
  }
}

class CpuDevice final : public Device {
 public:
  std::string arithmetic() const override { return HWY_DYNAMIC_DISPATCH(InstructionSet)(); }
  bool is_host() const override { return true; }
  std::string failure() const override { return ""; }

  std::optional<Shortfall> Reserve(const DeviceNeeds&) override { return std::nullopt; }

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

  // Each gradient is zeroed and measured next to its use, while it is in the cache.
  void BeginTask(std::span<float>) override {}
  void OpenGradient(const Region& gradient) override {
    ForEachRun(gradient, [](float* run, int64_t count) { std::fill_n(run, count, 0.0f); });
  }
  void PushGradient(const Region& gradient, float* packed, double* sum_of_squares) override {
    if (!gradient.rows.empty()) Pack(gradient, packed);
    const float* values = gradient.rows.empty() ? gradient.data : packed;
    const FlushDenormals flush;
    *sum_of_squares = HWY_DYNAMIC_DISPATCH(SumOfSquares)(values, gradient.size);
  }
  Exported ExportGradient(std::span<const Region> regions) override { return Export(regions); }
  void EndTask() override {}

  void Import(const ByteParts& bytes, std::span<const Region> regions) override {
    auto next_part = bytes.begin();
    std::span<const std::byte> rest;
    const auto fill = [&](float* run, int64_t count) {
      for (auto wanted = std::as_writable_bytes(std::span(run, count)); !wanted.empty();) {
        while (rest.empty()) {
          PEERTRAIN_CHECK(next_part != bytes.end());
          rest = *next_part++;
        }
        const size_t taken = std::min(wanted.size(), rest.size());
        std::memcpy(wanted.data(), rest.data(), taken);
        wanted = wanted.subspan(taken);
        rest = rest.subspan(taken);
      }
    };
    for (const Region& region : regions) ForEachRun(region, fill);
  }

  Exported ExportValues(std::span<const Region> regions) override { return Export(regions); }

  void Accumulate(std::span<const ChunkWork> chunks) override {
    const FlushDenormals flush;
    for (const ChunkWork& chunk : chunks) AddAll(chunk, chunk.sum);
  }

  void Step(const StepRule& rule, std::span<const ChunkWork> chunks) override {
    const FlushDenormals flush;
    for (const ChunkWork& chunk : chunks) {
      float* sum = chunk.sum != nullptr ? chunk.sum : ChunkSum(chunk.size);
      AddAll(chunk, sum);
      if (rule.adam) {
        const auto step = HWY_DYNAMIC_DISPATCH(AdamStep);
        step(rule.common, *rule.adam, chunk.size, sum, chunk.state, chunk.state + chunk.size,
             chunk.values);
      } else {
        HWY_DYNAMIC_DISPATCH(SgdStep)(rule.common, chunk.size, sum, chunk.values);
      }
    }
  }

  void Download(const float* values, std::span<float> host) override {
    std::copy_n(values, host.size(), host.data());
  }

 private:
  // Zeros. All chunks share them, so that they stay in the cache.
  float* ChunkSum(int64_t size) {
    if (size > chunk_sum_size_) {
      chunk_sum_ = Allocate(size);
      chunk_sum_size_ = size;
    }
    return chunk_sum_.get();
  }

  DeviceFloats chunk_sum_;
  int64_t chunk_sum_size_ = 0;
};

}  // namespace

std::unique_ptr<Device> MakeCpuDevice() { return std::make_unique<CpuDevice>(); }

}  // namespace peertrain
#endif
