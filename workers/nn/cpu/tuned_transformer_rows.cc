// A transformer's kernels that take one row at a time.

#include <cmath>

#include "nn/cpu/tuned_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/cpu/tuned_transformer_rows.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"
#include "nn/cpu/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace peertrain::trainer::HWY_NAMESPACE {
namespace {

void RoundToBf16(ConstMatrix x, MatrixView<uint16_t> y) {
  for (int64_t i = 0; i < x.rows; ++i) {
    const float* from = x.row(i);
    uint16_t* to = y.row(i);
    ForEachVector(x.cols, [&](auto d, int64_t col) HWY_ATTR {
      const hn::RebindToUnsigned<decltype(d)> du;
      const hn::Rebind<uint16_t, decltype(d)> narrow;
      // To the nearest, and ties to even. The NaNs that arithmetic makes stay NaNs.
      const auto bits = hn::BitCast(du, hn::LoadU(d, from + col));
      const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
      const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, odd), hn::Set(du, 0x7fff)));
      hn::StoreU(hn::TruncateTo(narrow, rounded), narrow, to + col);
    });
  }
}

void NormalizeSum(const SumNorm& norm, ConstMatrix residual, Matrix y) {
  const SumNormTensors<const float> tensors = norm.tensors;
  const float per_col = 1 / static_cast<float>(y.cols);
  for (int64_t i = 0; i < y.rows; ++i) {
    float* x = norm.normalized.row(i);
    const Dropout before = norm.before.From(i);
    Total sum;
    ForEachVector(y.cols, [&](auto d, int64_t col) HWY_ATTR {
      auto value = hn::LoadU(d, x + col);
      if (tensors.bias != nullptr) value = hn::Add(value, hn::LoadU(d, tensors.bias + col));
      value = hn::Add(Drop(d, before, col, value), hn::LoadU(d, residual.row(i) + col));
      hn::StoreU(value, d, x + col);
      sum.Add(d, value);
    });
    const float scale = norm.scales[i] = Centre(sum.Get() * per_col, norm.epsilon, y.cols, x);

    const Dropout after = norm.after.From(i);
    ForEachVector(y.cols, [&](auto d, int64_t col) HWY_ATTR {
      const auto unit = hn::Mul(hn::LoadU(d, x + col), hn::Set(d, scale));
      hn::StoreU(unit, d, x + col);
      const auto result =
          hn::MulAdd(unit, hn::LoadU(d, tensors.gain + col), hn::LoadU(d, tensors.shift + col));
      hn::StoreU(Drop(d, after, col, result), d, y.row(i) + col);
    });
  }
}

void NormalizeSumBackward(const SumNorm& norm, Matrix gradient, SumNormTensors<float> d_tensors,
                          Matrix dx) {
  const float per_col = 1 / static_cast<float>(dx.cols);
  const float* gain = norm.tensors.gain;
  for (int64_t i = 0; i < dx.rows; ++i) {
    const float* units = norm.normalized.row(i);
    float* row = gradient.row(i);
    const Dropout after = norm.after.From(i);
    Total sum;
    Total along;
    ForEachVector(dx.cols, [&](auto d, int64_t col) HWY_ATTR {
      const auto dy = Drop(d, after, col, hn::LoadU(d, row + col));
      const auto unit = hn::LoadU(d, units + col);
      AddTo(d, hn::Mul(dy, unit), d_tensors.gain + col);
      AddTo(d, dy, d_tensors.shift + col);
      const auto d_unit = hn::Mul(dy, hn::LoadU(d, gain + col));
      hn::StoreU(d_unit, d, row + col);
      sum.Add(d, d_unit);
      along.Add(d, hn::Mul(d_unit, unit));
    });
    const float mean = sum.Get() * per_col;
    const float slope = along.Get() * per_col;
    const float scale = norm.scales[i];
    const Dropout before = norm.before.From(i);
    ForEachVector(dx.cols, [&](auto d, int64_t col) HWY_ATTR {
      const auto fit = hn::MulAdd(hn::LoadU(d, units + col), hn::Set(d, slope), hn::Set(d, mean));
      const auto d_sum = hn::Mul(hn::Sub(hn::LoadU(d, row + col), fit), hn::Set(d, scale));
      hn::StoreU(d_sum, d, row + col);
      const auto d_input = Drop(d, before, col, d_sum);
      hn::StoreU(d_input, d, dx.row(i) + col);
      AddTo(d, d_input, d_tensors.bias + col);
    });
  }
}

template <typename D>
struct NormalAt {
  hn::Vec<D> density;
  hn::Vec<D> share_below;
};

// Formula 26.2.17 of Abramowitz and Stegun, which is within 7.5e-8.
template <typename D>
HWY_INLINE NormalAt<D> Normal(D d, hn::Vec<D> z) {
  const auto one = hn::Set(d, 1.0f);
  const auto density =
      hn::Mul(hn::Exp(d, hn::Mul(hn::Mul(z, z), hn::Set(d, -0.5f))), hn::Set(d, 0.39894228f));
  const auto t = hn::Div(one, hn::MulAdd(hn::Abs(z), hn::Set(d, 0.2316419f), one));
  auto series = hn::MulAdd(t, hn::Set(d, 1.330274429f), hn::Set(d, -1.821255978f));
  series = hn::MulAdd(t, series, hn::Set(d, 1.781477937f));
  series = hn::MulAdd(t, series, hn::Set(d, -0.356563782f));
  series = hn::MulAdd(t, series, hn::Set(d, 0.319381530f));
  const auto tail = hn::Mul(density, hn::Mul(t, series));
  return {density, hn::IfThenElse(hn::Lt(z, hn::Zero(d)), tail, hn::Sub(one, tail))};
}

void Gelu(const float* bias, ConstMatrix x, Matrix y) {
  for (int64_t i = 0; i < x.rows; ++i) {
    const float* from = x.row(i);
    float* to = y.row(i);
    ForEachVector(x.cols, [&](auto d, int64_t col) HWY_ATTR {
      const auto z = hn::Add(hn::LoadU(d, from + col), hn::LoadU(d, bias + col));
      hn::StoreU(hn::Mul(z, Normal(d, z).share_below), d, to + col);
    });
  }
}

void GeluBackward(const float* bias, Matrix x, Matrix gradient, float* d_bias) {
  for (int64_t i = 0; i < x.rows; ++i) {
    float* values = x.row(i);
    float* gradients = gradient.row(i);
    ForEachVector(x.cols, [&](auto d, int64_t col) HWY_ATTR {
      const auto z = hn::Add(hn::LoadU(d, values + col), hn::LoadU(d, bias + col));
      const auto normal = Normal(d, z);
      hn::StoreU(hn::Mul(z, normal.share_below), d, values + col);
      const auto dz =
          hn::Mul(hn::LoadU(d, gradients + col), hn::MulAdd(z, normal.density, normal.share_below));
      hn::StoreU(dz, d, gradients + col);
      AddTo(d, dz, d_bias + col);
    });
  }
}

void Install(CpuKernels& kernels) {
  kernels.round_to_bf16 = RoundToBf16;
  kernels.normalize_sum = NormalizeSum;
  kernels.normalize_sum_backward = NormalizeSumBackward;
  kernels.gelu = Gelu;
  kernels.gelu_backward = GeluBackward;
}

}  // namespace
}  // namespace peertrain::trainer::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peertrain::trainer {

HWY_EXPORT(Install);
void UseTunedTransformerRows(CpuKernels& kernels) { HWY_DYNAMIC_DISPATCH(Install)(kernels); }

}  // namespace peertrain::trainer
#endif
