// The inner loops of the tuned Maxout: a panel of packed weights, times a few rows.

#if defined(PEERTRAIN_NN_CPU_PANEL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PEERTRAIN_NN_CPU_PANEL_INL_H_
#undef PEERTRAIN_NN_CPU_PANEL_INL_H_
#else
#define PEERTRAIN_NN_CPU_PANEL_INL_H_
#endif

#include <algorithm>

#include "hwy/highway.h"
#include "nn/cpu/simd-inl.h"
#include "nn/device.h"

HWY_BEFORE_NAMESPACE();
namespace peertrain::trainer::HWY_NAMESPACE {

// A tile of the result is kTileRows by two vectors, which nearly fills the registers.
inline constexpr int kTileRows = kManyRegisters ? 12 : 6;
inline constexpr int kShortTileRows = kTileRows / 3;
inline constexpr int64_t kPanelUnits = 2 * kLanes;

// One input's weights for a few units. A panel has a line for each input.
struct alignas(kPanelUnits * sizeof(float)) PanelLine {
  float units[kPanelUnits];
};

#if HWY_TARGET == HWY_SCALAR
// Sets lines[k].units[unit + j] = from[j × stride + k], for k below 4 and j below kLanes.
HWY_INLINE void Transpose(const float* from, int64_t, PanelLine* lines, int64_t unit) {
  for (int k = 0; k < 4; ++k) lines[k].units[unit] = from[k];
}
#else
// Four values from each of several rows.
template <typename D>
HWY_INLINE hn::Vec<D> LoadFours(D d, const float* from, int64_t stride) {
  if constexpr (kLanesOf<D> == 4) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadFours(half, from + kLanesOf<D> / 8 * stride, stride),
                       LoadFours(half, from, stride));
  }
}

HWY_INLINE void Transpose(const float* from, int64_t stride, PanelLine* lines, int64_t unit) {
  const Floats d;
  const auto row0 = LoadFours(d, from, 4 * stride);
  const auto row1 = LoadFours(d, from + stride, 4 * stride);
  const auto row2 = LoadFours(d, from + 2 * stride, 4 * stride);
  const auto row3 = LoadFours(d, from + 3 * stride, 4 * stride);
  const auto even_low = hn::InterleaveLower(d, row0, row2);
  const auto odd_low = hn::InterleaveLower(d, row1, row3);
  const auto even_high = hn::InterleaveUpper(d, row0, row2);
  const auto odd_high = hn::InterleaveUpper(d, row1, row3);
  hn::Store(hn::InterleaveLower(d, even_low, odd_low), d, lines[0].units + unit);
  hn::Store(hn::InterleaveUpper(d, even_low, odd_low), d, lines[1].units + unit);
  hn::Store(hn::InterleaveLower(d, even_high, odd_high), d, lines[2].units + unit);
  hn::Store(hn::InterleaveUpper(d, even_high, odd_high), d, lines[3].units + unit);
}
#endif

// Packs one piece of `layer`, which has at most kPanelUnits units.
inline void Pack(MaxoutTensors<const float> layer, int piece, PanelLine* panel, PanelLine& bias) {
  const ConstMatrix weights{layer.weights.row(piece), layer.weights.rows / layer.pieces,
                            layer.weights.cols, layer.weights.stride * layer.pieces};
  if (weights.rows < kPanelUnits) std::fill_n(panel, weights.cols, PanelLine{});
  const int64_t whole_units = weights.rows / kLanes * kLanes;
  const int64_t whole_inputs = weights.cols / 4 * 4;
  for (int64_t unit = 0; unit < whole_units; unit += kLanes) {
    for (int64_t k = 0; k < whole_inputs; k += 4) {
      Transpose(weights.row(unit) + k, weights.stride, panel + k, unit);
    }
  }
  for (int64_t unit = 0; unit < weights.rows; ++unit) {
    for (int64_t k = unit < whole_units ? whole_inputs : 0; k < weights.cols; ++k) {
      panel[k].units[unit] = weights.row(unit)[k];
    }
    bias.units[unit] = layer.bias[unit * layer.pieces + piece];
  }
}

// out[r] = Σ_k x[r, k] panel[k], for the first kRows rows of x.
template <int kRows>
HWY_NOINLINE void MultiplyTile(const ConstMatrix& x, const PanelLine* panel, PanelLine* out) {
  const Floats d;
  hn::Vec<Floats> sums[kRows][2];
#pragma GCC unroll 12
  for (int r = 0; r < kRows; ++r) sums[r][0] = sums[r][1] = hn::Zero(d);
  for (int64_t k = 0; k < x.cols; ++k) {
    const auto left = hn::Load(d, panel[k].units);
    const auto right = hn::Load(d, panel[k].units + kLanes);
#pragma GCC unroll 12
    for (int r = 0; r < kRows; ++r) {
      const auto input = hn::Set(d, x.row(r)[k]);
      sums[r][0] = hn::MulAdd(input, left, sums[r][0]);
      sums[r][1] = hn::MulAdd(input, right, sums[r][1]);
    }
  }
#pragma GCC unroll 12
  for (int r = 0; r < kRows; ++r) {
    hn::Store(sums[r][0], d, out[r].units);
    hn::Store(sums[r][1], d, out[r].units + kLanes);
  }
}

// Covers [0, rows) with calls of visit(Int<tile rows>, first row).
template <typename Visit>
HWY_INLINE void ForEachTile(int64_t rows, const Visit& visit) {
  int64_t i = 0;
  for (; i + kTileRows <= rows; i += kTileRows) visit(Int<kTileRows>(), i);
  for (; i + kShortTileRows <= rows; i += kShortTileRows) visit(Int<kShortTileRows>(), i);
  for (; i < rows; ++i) visit(Int<1>(), i);
}

}  // namespace peertrain::trainer::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
