// What the Highway kernels share. Like them, it is compiled once for each instruction set.

#if defined(PEERTRAIN_NN_CPU_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PEERTRAIN_NN_CPU_SIMD_INL_H_
#undef PEERTRAIN_NN_CPU_SIMD_INL_H_
#else
#define PEERTRAIN_NN_CPU_SIMD_INL_H_
#endif

#include <cstdint>
#include <type_traits>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace peertrain::trainer::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
using OneFloat = hn::CappedTag<float, 1>;
using FourFloats = hn::CappedTag<float, 4>;

template <typename D>
inline constexpr int64_t kLanesOf = hn::MaxLanes(D());
inline constexpr int64_t kLanes = kLanesOf<Floats>;

// Whether there are 32 vector registers, rather than 16.
inline constexpr bool kManyRegisters = HWY_ARCH_ARM_A64 || kLanes == 16;

template <int kValue>
using Int = std::integral_constant<int, kValue>;

// Covers [0, size) with calls of visit(d, offset): whole vectors, and then single lanes.
template <typename Visit>
HWY_INLINE void ForEachVector(int64_t size, const Visit& visit) {
  int64_t i = 0;
  for (; i + kLanes <= size; i += kLanes) visit(Floats(), i);
  for (; i < size; ++i) visit(OneFloat(), i);
}

// Covers [0, size) with calls of visit(d, Int<vectors>, offset), in strips as wide as the
// registers can hold.
template <typename Visit>
HWY_INLINE void ForEachStrip(int64_t size, const Visit& visit) {
  int64_t i = 0;
  const auto cover = [&](auto d, auto vectors) HWY_ATTR {
    const int64_t width = vectors * kLanesOf<decltype(d)>;
    for (; i + width <= size; i += width) visit(d, vectors, i);
  };
  if constexpr (kManyRegisters) cover(Floats(), Int<18>());
  cover(Floats(), Int<12>());
  cover(Floats(), Int<4>());
  cover(Floats(), Int<1>());
  cover(FourFloats(), Int<1>());
  cover(OneFloat(), Int<1>());
}

// A stretch of one row, summed in registers.
template <typename D, int kVectors>
class Strip {
 public:
  static constexpr int64_t kWidth = kVectors * kLanesOf<D>;

  HWY_INLINE Strip() {
#pragma GCC unroll 18
    for (int v = 0; v < kVectors; ++v) sums_[v] = hn::Zero(D());
  }

  HWY_INLINE void AddScaled(hn::Vec<D> factor, const float* row) {
#pragma GCC unroll 18
    for (int v = 0; v < kVectors; ++v) {
      sums_[v] = hn::MulAdd(factor, hn::LoadU(D(), row + v * kLanesOf<D>), sums_[v]);
    }
  }

  HWY_INLINE void AddTo(float* row) const {
#pragma GCC unroll 18
    for (int v = 0; v < kVectors; ++v) {
      float* at = row + v * kLanesOf<D>;
      hn::StoreU(hn::Add(hn::LoadU(D(), at), sums_[v]), D(), at);
    }
  }

 private:
  hn::Vec<D> sums_[kVectors];
};

}  // namespace peertrain::trainer::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
