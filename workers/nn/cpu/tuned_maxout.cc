// Maxout as one kernel. Unlike a library's GEMM, it reads overlapping rows where they lie, and
// keeps only the largest piece.

#include <algorithm>
#include <vector>

#include "nn/cpu/tuned_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/cpu/tuned_maxout.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "hwy/highway.h"
#include "nn/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace peertrain::trainer::HWY_NAMESPACE {
namespace {

// A tile of the result is kTileRows by two vectors, which nearly fills the registers.
constexpr int kTileRows = kManyRegisters ? 12 : 6;
constexpr int kShortTileRows = kTileRows / 3;
constexpr int64_t kPanelUnits = 2 * kLanes;

// One input's weights for a few units. A panel has a line for each input, then one of biases.
struct alignas(kPanelUnits * sizeof(float)) PanelLine {
  float units[kPanelUnits];
};

// Sets lines[k].units[unit + j] = from[j × stride + k] for k and j below 4.
HWY_INLINE void Transpose4(const float* from, int64_t stride, PanelLine* lines, int64_t unit) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < 16; ++i) lines[i / 4].units[unit + i % 4] = from[i % 4 * stride + i / 4];
#else
  const FourFloats d;
  const auto a = hn::LoadU(d, from);
  const auto b = hn::LoadU(d, from + stride);
  const auto c = hn::LoadU(d, from + 2 * stride);
  const auto e = hn::LoadU(d, from + 3 * stride);
  const auto ac_low = hn::InterleaveLower(d, a, c);
  const auto be_low = hn::InterleaveLower(d, b, e);
  const auto ac_high = hn::InterleaveUpper(d, a, c);
  const auto be_high = hn::InterleaveUpper(d, b, e);
  hn::StoreU(hn::InterleaveLower(d, ac_low, be_low), d, lines[0].units + unit);
  hn::StoreU(hn::InterleaveUpper(d, ac_low, be_low), d, lines[1].units + unit);
  hn::StoreU(hn::InterleaveLower(d, ac_high, be_high), d, lines[2].units + unit);
  hn::StoreU(hn::InterleaveUpper(d, ac_high, be_high), d, lines[3].units + unit);
#endif
}

// Packs one piece of `layer`, which has at most kPanelUnits units.
void Pack(MaxoutTensors<const float> layer, int piece, PanelLine* panel) {
  const ConstMatrix weights{layer.weights.row(piece), layer.weights.rows / layer.pieces,
                            layer.weights.cols, layer.weights.stride * layer.pieces};
  if (weights.rows < kPanelUnits) std::fill_n(panel, weights.cols + 1, PanelLine{});
  const int64_t whole_units = weights.rows / 4 * 4;
  const int64_t whole_inputs = weights.cols / 4 * 4;
  for (int64_t unit = 0; unit < whole_units; unit += 4) {
    for (int64_t k = 0; k < whole_inputs; k += 4) {
      Transpose4(weights.row(unit) + k, weights.stride, panel + k, unit);
    }
  }
  for (int64_t unit = 0; unit < weights.rows; ++unit) {
    for (int64_t k = unit < whole_units ? whole_inputs : 0; k < weights.cols; ++k) {
      panel[k].units[unit] = weights.row(unit)[k];
    }
    panel[weights.cols].units[unit] = layer.bias[unit * layer.pieces + piece];
  }
}

template <typename D>
HWY_INLINE void KeepLarger(D d, hn::Vec<D> value, int piece, float* best, int32_t* winner) {
  const hn::RebindToSigned<D> di;
  auto index = hn::Set(di, piece);
  if (piece > 0) {
    const auto before = hn::LoadU(d, best);
    const auto larger = hn::Gt(value, before);
    value = hn::IfThenElse(larger, value, before);
    index = hn::IfThenElse(hn::RebindMask(di, larger), index, hn::LoadU(di, winner));
  }
  hn::StoreU(value, d, best);
  hn::StoreU(index, di, winner);
}

// Computes one piece for the kRows rows from `first` on. y has the panel's units alone.
template <int kRows>
HWY_NOINLINE void Tile(const PanelLine* panel, int piece, const ConstMatrix& x, int64_t first,
                       const Matrix& y, const Indices& winners) {
  const Floats d;
  hn::Vec<Floats> sums[kRows][2];
  const float* rows = x.row(first);
#pragma GCC unroll 12
  for (int r = 0; r < kRows; ++r) {
    sums[r][0] = hn::Load(d, panel[x.cols].units);
    sums[r][1] = hn::Load(d, panel[x.cols].units + kLanes);
  }
  for (int64_t k = 0; k < x.cols; ++k) {
    const auto left = hn::Load(d, panel[k].units);
    const auto right = hn::Load(d, panel[k].units + kLanes);
#pragma GCC unroll 12
    for (int r = 0; r < kRows; ++r) {
      const auto input = hn::Set(d, rows[r * x.stride + k]);
      sums[r][0] = hn::MulAdd(input, left, sums[r][0]);
      sums[r][1] = hn::MulAdd(input, right, sums[r][1]);
    }
  }

  PanelLine values[kRows];
#pragma GCC unroll 12
  for (int r = 0; r < kRows; ++r) {
    hn::Store(sums[r][0], d, values[r].units);
    hn::Store(sums[r][1], d, values[r].units + kLanes);
  }
  for (int r = 0; r < kRows; ++r) {
    float* best = y.row(first + r);
    int32_t* winner = winners.row(first + r);
    ForEachVector(y.cols, [&](auto part, int64_t unit) HWY_ATTR {
      KeepLarger(part, hn::LoadU(part, values[r].units + unit), piece, best + unit, winner + unit);
    });
  }
}

void Maxout(MaxoutTensors<const float> layer, ConstMatrix x, Matrix y, Indices winners) {
  thread_local std::vector<PanelLine> panel;
  if (panel.size() <= x.cols) panel.resize(x.cols + 1);
  for (int64_t unit = 0; unit < y.cols; unit += kPanelUnits) {
    const int64_t units = std::min(kPanelUnits, y.cols - unit);
    const Matrix best = y.Cols(unit, units);
    const Indices winner = winners.Cols(unit, units);
    for (int piece = 0; piece < layer.pieces; ++piece) {
      Pack(layer.Units(unit, units), piece, panel.data());
      int64_t i = 0;
      for (; i + kTileRows <= y.rows; i += kTileRows) {
        Tile<kTileRows>(panel.data(), piece, x, i, best, winner);
      }
      for (; i + kShortTileRows <= y.rows; i += kShortTileRows) {
        Tile<kShortTileRows>(panel.data(), piece, x, i, best, winner);
      }
      for (; i < y.rows; ++i) Tile<1>(panel.data(), piece, x, i, best, winner);
    }
  }
}

void Install(CpuKernels& kernels) { kernels.maxout = Maxout; }

}  // namespace
}  // namespace peertrain::trainer::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peertrain::trainer {

HWY_EXPORT(Install);
void UseTunedMaxout(CpuKernels& kernels) { HWY_DYNAMIC_DISPATCH(Install)(kernels); }

}  // namespace peertrain::trainer
#endif
