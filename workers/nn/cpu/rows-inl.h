// What the Highway kernels that pass over rows share.

#if defined(PEERTRAIN_NN_CPU_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PEERTRAIN_NN_CPU_ROWS_INL_H_
#undef PEERTRAIN_NN_CPU_ROWS_INL_H_
#else
#define PEERTRAIN_NN_CPU_ROWS_INL_H_
#endif

#include <cmath>

#include "hwy/highway.h"
#include "nn/cpu/simd-inl.h"
#include "nn/dropout.h"

HWY_BEFORE_NAMESPACE();
namespace peertrain::trainer::HWY_NAMESPACE {

// Multiplies by Dropout::Factor, for the columns from `col` on of the mask's first row.
template <typename D>
HWY_INLINE hn::Vec<D> Drop(D d, const Dropout& dropout, int64_t col, hn::Vec<D> values) {
  if (dropout.threshold == 0) return values;
  const hn::RebindToUnsigned<D> du;
  const hn::RebindToSigned<D> di;
  auto bits = hn::Add(hn::Iota(du, 0), hn::Set(du, dropout.From(0, col).key));
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<16>(bits)), hn::Set(du, Dropout::kMix1));
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<15>(bits)), hn::Set(du, Dropout::kMix2));
  const auto dropped =
      hn::Lt(hn::BitCast(di, hn::ShiftRight<1>(bits)), hn::Set(di, dropout.threshold));
  return hn::Mul(values, hn::IfThenZeroElse(hn::RebindMask(d, dropped), hn::Set(d, dropout.scale)));
}

// Sums what ForEachVector hands out.
class Total {
 public:
  HWY_INLINE Total() : vectors_(hn::Zero(Floats())) {}

  template <typename D>
  HWY_INLINE void Add(D, hn::Vec<D> values) {
    if constexpr (kLanesOf<D> == 1) {
      singles_ += hn::GetLane(values);
    } else {
      vectors_ = hn::Add(vectors_, values);
    }
  }

  HWY_INLINE float Get() const {
    return hn::GetLane(hn::SumOfLanes(Floats(), vectors_)) + singles_;
  }

 private:
  hn::Vec<Floats> vectors_;
  float singles_ = 0;
};

template <typename D>
HWY_INLINE void AddTo(D d, hn::Vec<D> values, float* to) {
  hn::StoreU(hn::Add(hn::LoadU(d, to), values), d, to);
}

// Takes the mean off a row, and returns the factor that would then give it a variance of 1.
HWY_INLINE float Centre(float mean, float epsilon, int64_t size, float* row) {
  Total squares;
  ForEachVector(size, [&](auto d, int64_t col) HWY_ATTR {
    const auto centred = hn::Sub(hn::LoadU(d, row + col), hn::Set(d, mean));
    hn::StoreU(centred, d, row + col);
    squares.Add(d, hn::Mul(centred, centred));
  });
  return 1 / std::sqrt(squares.Get() * (1 / static_cast<float>(size)) + epsilon);
}

}  // namespace peertrain::trainer::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
