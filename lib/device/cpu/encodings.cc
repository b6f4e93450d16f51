#include "device/cpu/encodings.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "device/device.h"

// Highway compiles what follows once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/encodings.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "device/cpu/for_each_vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace peertrain::cpu::HWY_NAMESPACE {

// As integers these are in the order of the magnitudes, with NaN above infinity.
template <typename D>
HWY_INLINE auto MagnitudeBits(D d, const float* values) {
  const hn::RebindToSigned<D> ints;
  return hn::And(hn::BitCast(ints, hn::LoadU(d, values)), hn::Set(ints, 0x7fffffff));
}

// The bfloat16s are the upper halves. Highway's own conversion truncates.
template <typename D>
HWY_INLINE auto RoundedBits(D d, const float* values) {
  const hn::RebindToUnsigned<D> words;
  const auto bits = hn::BitCast(words, hn::LoadU(d, values));
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  const auto nearest = hn::Add(hn::Add(bits, odd), hn::Set(words, 0x7fff));
  // Rounding could turn a NaN into infinity or zero.
  const auto nan = hn::Gt(MagnitudeBits(d, values), hn::Set(hn::RebindToSigned<D>(), 0x7f800000));
  return hn::IfThenElse(hn::RebindMask(words, nan), hn::Set(words, 0x7fc00000), nearest);
}

void RoundToBfloat16(const float* from, int64_t count, float* to) {
  ForEachVector(count, [=](auto d, int64_t i) HWY_ATTR {
    const auto upper = hn::ShiftLeft<16>(hn::ShiftRight<16>(RoundedBits(d, from + i)));
    hn::StoreU(hn::BitCast(d, upper), d, to + i);
  });
}

void EncodeBfloat16(const float* from, int64_t count, uint16_t* to) {
  ForEachVector(count, [=](auto d, int64_t i) HWY_ATTR {
    const hn::Rebind<uint16_t, decltype(d)> halves;
    const hn::RebindToSigned<decltype(d)> ints;
    const auto upper = hn::BitCast(ints, hn::ShiftRight<16>(RoundedBits(d, from + i)));
    hn::StoreU(hn::DemoteTo(halves, upper), halves, to + i);
  });
}

void DecodeBfloat16(const uint16_t* from, int64_t count, float* to) {
  ForEachVector(count, [=](auto d, int64_t i) HWY_ATTR {
    const hn::Rebind<uint16_t, decltype(d)> halves;
    const hn::RebindToUnsigned<decltype(d)> words;
    const auto bits = hn::ShiftLeft<16>(hn::PromoteTo(words, hn::LoadU(halves, from + i)));
    hn::StoreU(hn::BitCast(d, bits), d, to + i);
  });
}

// Not finite if any value is not.
float LargestMagnitude(const float* values, int64_t count) {
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> ints;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  auto largest_of_lane = hn::Zero(ints);
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    largest_of_lane = hn::Max(largest_of_lane, MagnitudeBits(d, values + i));
  }
  int32_t largest = hn::GetLane(hn::MaxOfLanes(ints, largest_of_lane));
  for (; i < count; ++i) largest = std::max(largest, std::bit_cast<int32_t>(std::abs(values[i])));
  return std::bit_cast<float>(largest);
}

// Returns the scale.
float EncodeInt8Block(const float* from, int64_t count, float* residual, int8_t* to) {
  float largest = LargestMagnitude(from, count);
  if (residual != nullptr && std::isfinite(largest)) {
    ForEachVector(count, [=](auto d, int64_t i) HWY_ATTR {
      const auto limited =
          hn::Min(hn::Max(hn::LoadU(d, residual + i), hn::Set(d, -largest)), hn::Set(d, largest));
      hn::StoreU(hn::Add(hn::LoadU(d, from + i), limited), d, residual + i);
    });
    from = residual;
    largest = LargestMagnitude(from, count);
  }
  if (!std::isfinite(largest)) {
    std::fill_n(to, count, 0);
    if (residual != nullptr) std::fill_n(residual, count, 0.0f);
    return std::numeric_limits<float>::quiet_NaN();
  }
  // At least a normal float, so that it has an inverse.
  const float scale = std::max(largest / 127, std::numeric_limits<float>::min());
  const float inverse = 1 / scale;
  ForEachVector(count, [=](auto d, int64_t i) HWY_ATTR {
    const hn::Rebind<int8_t, decltype(d)> bytes;
    const auto value = hn::LoadU(d, from + i);
    const auto level = hn::NearestInt(hn::Mul(value, hn::Set(d, inverse)));
    hn::StoreU(hn::DemoteTo(bytes, level), bytes, to + i);
    if (residual == nullptr) return;
    const auto decoded = hn::Mul(hn::ConvertTo(d, level), hn::Set(d, scale));
    hn::StoreU(hn::Sub(value, decoded), d, residual + i);
  });
  return scale;
}

void EncodeInt8(const float* from, int64_t count, float* residual, float* scales, int8_t* to) {
  for (int64_t at = 0; at < count; at += kInt8Block) {
    // A block is read in several short passes, which the hardware's prefetching does not follow.
    for (int64_t i = at + 2 * kInt8Block; i < std::min(count, at + 3 * kInt8Block); i += 16) {
      __builtin_prefetch(from + i);
      if (residual != nullptr) __builtin_prefetch(residual + i);
    }
    *scales++ = EncodeInt8Block(from + at, std::min(kInt8Block, count - at),
                                residual != nullptr ? residual + at : nullptr, to + at);
  }
}

void DecodeInt8(const float* scales, const int8_t* from, int64_t count, float* to) {
  for (int64_t at = 0; at < count; at += kInt8Block) {
    const float scale = *scales++;
    ForEachVector(std::min(kInt8Block, count - at), [=](auto d, int64_t i) HWY_ATTR {
      const hn::Rebind<int8_t, decltype(d)> bytes;
      const hn::RebindToSigned<decltype(d)> ints;
      const auto level = hn::ConvertTo(d, hn::PromoteTo(ints, hn::LoadU(bytes, from + at + i)));
      hn::StoreU(hn::Mul(level, hn::Set(d, scale)), d, to + at + i);
    });
  }
}

}  // namespace peertrain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peertrain::cpu {

HWY_EXPORT(RoundToBfloat16);
HWY_EXPORT(EncodeBfloat16);
HWY_EXPORT(DecodeBfloat16);
HWY_EXPORT(EncodeInt8);
HWY_EXPORT(DecodeInt8);

void RoundToBfloat16(const float* from, int64_t count, float* to) {
  HWY_DYNAMIC_DISPATCH(RoundToBfloat16)(from, count, to);
}

void EncodeBfloat16(const float* from, int64_t count, uint16_t* to) {
  HWY_DYNAMIC_DISPATCH(EncodeBfloat16)(from, count, to);
}

void DecodeBfloat16(const uint16_t* from, int64_t count, float* to) {
  HWY_DYNAMIC_DISPATCH(DecodeBfloat16)(from, count, to);
}

void EncodeInt8(const float* from, int64_t count, float* residual, float* scales, int8_t* to) {
  HWY_DYNAMIC_DISPATCH(EncodeInt8)(from, count, residual, scales, to);
}

void DecodeInt8(const float* scales, const int8_t* from, int64_t count, float* to) {
  HWY_DYNAMIC_DISPATCH(DecodeInt8)(scales, from, count, to);
}

}  // namespace peertrain::cpu
#endif
