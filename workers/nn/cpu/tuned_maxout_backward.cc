// Only a unit's winning piece has a gradient, so with three pieces a GEMM would spend two thirds
// of its time on zeros. These kernels visit the winners alone. That takes a load for each
// multiply-add, which is as fast as a GEMM's arithmetic only from the L1 cache: hence the blocks.

#include <algorithm>
#include <bit>

#include "nn/cpu/tuned_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/cpu/tuned_maxout_backward.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "hwy/highway.h"
#include "nn/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace peertrain::trainer::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlockFloats = 7 * 1024;
constexpr int64_t kRowsAhead = 4;

// For the strip of columns at which `layer` and dx start.
template <typename D, int kVectors>
HWY_NOINLINE void AddInputStrip(MaxoutTensors<const float> layer, ConstIndices winners,
                                ConstMatrix dy, Matrix dx) {
  const int64_t unit_stride = layer.pieces * layer.weights.stride;
  for (int64_t i = 0; i < dy.rows; ++i) {
    // A block takes a few values of each row, at a stride that the hardware does not foresee.
    const int64_t ahead = std::min(i + kRowsAhead, dy.rows - 1);
    __builtin_prefetch(dy.row(ahead));
    __builtin_prefetch(winners.row(ahead));
    Strip<D, kVectors> strip;
    const float* factors = dy.row(i);
    const int32_t* pieces = winners.row(i);
    const float* weights = layer.weights.data;
    for (int64_t unit = 0; unit < dy.cols; ++unit, weights += unit_stride) {
      strip.AddScaled(hn::Set(D(), factors[unit]), weights + pieces[unit] * layer.weights.stride);
    }
    strip.AddTo(dx.row(i));
  }
}

void MaxoutInputGradient(MaxoutTensors<const float> layer, ConstIndices winners, ConstMatrix dy,
                         Matrix dx) {
  ForEachStrip(dx.cols, [&](auto d, auto vectors, int64_t col) HWY_ATTR {
    const int64_t width = vectors * kLanesOf<decltype(d)>;
    const int64_t block = std::max<int64_t>(4, kBlockFloats / (layer.pieces * width));
    for (int64_t unit = 0; unit < dy.cols; unit += block) {
      const int64_t units = std::min(block, dy.cols - unit);
      MaxoutTensors<const float> part = layer.Units(unit, units);
      part.weights = part.weights.Cols(col, width);
      AddInputStrip<decltype(d), decltype(vectors)::value>(
          part, winners.Cols(unit, units), dy.Cols(unit, units), dx.Cols(col, width));
    }
  });
}

// A set of rows is the bits of one word.
constexpr int64_t kMostBlockRows = 64;

// For each unit of one vector from `unit` on, the set of rows where `piece` won.
template <typename D>
HWY_INLINE void FindWins(D, ConstIndices winners, int64_t unit, int piece, uint64_t* wins) {
  const hn::RebindToSigned<D> di;
  std::fill_n(wins, kLanesOf<D>, 0);
  for (int64_t first = 0; first < winners.rows; first += 32) {
    auto bits = hn::Zero(di);
    for (int64_t i = std::min(first + 32, winners.rows) - 1; i >= first; --i) {
      const auto won = hn::Eq(hn::LoadU(di, winners.row(i) + unit), hn::Set(di, piece));
      bits = hn::Sub(hn::ShiftLeft<1>(bits), hn::VecFromMask(di, won));
    }
    int32_t halves[kLanesOf<D>];
    hn::StoreU(bits, di, halves);
    for (int64_t lane = 0; lane < kLanesOf<D>; ++lane) {
      wins[lane] |= uint64_t{static_cast<uint32_t>(halves[lane])} << first;
    }
  }
}

// Adds to one piece of each unit of d_layer, in the strip at which x and d_layer start.
template <typename D, int kVectors>
HWY_NOINLINE void AddLayerStrip(ConstMatrix x, const uint64_t* wins, ConstMatrix dy, int piece,
                                MaxoutTensors<float> d_layer, bool with_bias) {
  for (int64_t unit = 0; unit < dy.cols; ++unit) {
    Strip<D, kVectors> strip;
    auto sum = hn::Zero(D());
    for (uint64_t rows = wins[unit]; rows != 0; rows &= rows - 1) {
      const int i = std::countr_zero(rows);
      const auto factor = hn::Set(D(), dy.row(i)[unit]);
      strip.AddScaled(factor, x.row(i));
      sum = hn::Add(sum, factor);
    }
    const int64_t row = unit * d_layer.pieces + piece;
    strip.AddTo(d_layer.weights.row(row));
    if (with_bias) d_layer.bias[row] += hn::GetLane(sum);
  }
}

void MaxoutLayerGradient(ConstMatrix x, ConstIndices winners, ConstMatrix dy,
                         MaxoutTensors<float> d_layer) {
  ForEachStrip(x.cols, [&](auto d, auto vectors, int64_t col) HWY_ATTR {
    using D = decltype(d);
    constexpr int kVectors = decltype(vectors)::value;
    const int64_t width = kVectors * kLanesOf<D>;
    const int64_t most = std::min(kMostBlockRows, kBlockFloats / std::min(width, x.stride));
    const int64_t blocks = (x.rows + most - 1) / most;
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t first = x.rows * block / blocks;
      const int64_t rows = x.rows * (block + 1) / blocks - first;
      ForEachVector(dy.cols, [&](auto d_units, int64_t unit) HWY_ATTR {
        constexpr int64_t kUnits = kLanesOf<decltype(d_units)>;
        MaxoutTensors<float> part = d_layer.Units(unit, kUnits);
        part.weights = part.weights.Cols(col, width);
        for (int piece = 0; piece < part.pieces; ++piece) {
          uint64_t wins[kUnits];
          FindWins(d_units, winners.Rows(first, rows), unit, piece, wins);
          AddLayerStrip<D, kVectors>(x.Rows(first, rows).Cols(col, width), wins,
                                     dy.Rows(first, rows).Cols(unit, kUnits), piece, part,
                                     col == 0);
        }
      });
    }
  });
}

void Install(CpuKernels& kernels) {
  kernels.maxout_input_gradient = MaxoutInputGradient;
  kernels.maxout_layer_gradient = MaxoutLayerGradient;
}

}  // namespace
}  // namespace peertrain::trainer::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peertrain::trainer {

HWY_EXPORT(Install);
void UseTunedMaxoutBackward(CpuKernels& kernels) { HWY_DYNAMIC_DISPATCH(Install)(kernels); }

}  // namespace peertrain::trainer
#endif
