// Maxout as one kernel. Unlike a library's GEMM, it reads overlapping rows where they lie, and
// keeps only the largest piece.
//
// A window of three rows is a convolution, which Winograd's F(4, 3) does in half the
// multiplications: six rows and three weights are each taken to their values at six points,
// multiplied there, and taken back to four results. See Lavin and Gray, "Fast Algorithms for
// Convolutional Neural Networks".

#include <algorithm>
#include <iterator>
#include <vector>

#include "nn/cpu/tuned_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/cpu/tuned_maxout.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "hwy/highway.h"
#include "nn/cpu/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace peertrain::trainer::HWY_NAMESPACE {
namespace {

constexpr int kTaps = 3;
constexpr int kGroupRows = 4;
constexpr int kPoints = kGroupRows + kTaps - 1;

// One piece's values for a panel's units, on their way into the running maximum.
struct Piece {
  int index;
  const PanelLine* bias;
  Matrix best;
  Indices winners;

  HWY_INLINE void Offer(int64_t row, const PanelLine& products) const {
    float* best_row = best.row(row);
    int32_t* winner_row = winners.row(row);
    ForEachVector(best.cols, [&](auto d, int64_t unit) HWY_ATTR {
      const hn::RebindToSigned<decltype(d)> di;
      auto value = hn::Add(hn::LoadU(d, products.units + unit), hn::LoadU(d, bias->units + unit));
      auto winner = hn::Set(di, index);
      if (index > 0) {
        const auto before = hn::LoadU(d, best_row + unit);
        const auto larger = hn::Gt(value, before);
        value = hn::IfThenElse(larger, value, before);
        winner =
            hn::IfThenElse(hn::RebindMask(di, larger), winner, hn::LoadU(di, winner_row + unit));
      }
      hn::StoreU(value, d, best_row + unit);
      hn::StoreU(winner, di, winner_row + unit);
    });
  }
};

void MultiplyDirectly(ConstMatrix x, const PanelLine* panel, Piece piece) {
  ForEachTile(x.rows, [&](auto rows, int64_t first) HWY_ATTR {
    PanelLine products[rows.value];
    MultiplyTile<rows.value>(x.Rows(first, rows), panel, products);
    for (int r = 0; r < rows; ++r) piece.Offer(first + r, products[r]);
  });
}

// a x + y
template <typename V>
HWY_INLINE V Axpy(float a, V x, V y) {
  return hn::MulAdd(hn::Set(hn::DFromV<V>(), a), x, y);
}

template <typename V>
HWY_INLINE V Scale(float a, V x) {
  return hn::Mul(hn::Set(hn::DFromV<V>(), a), x);
}

// x is the rows under the windows; those past its end count as zero.   points: [groups, 6 × width]
void TransformRows(ConstMatrix x, Matrix points) {
  for (int64_t group = 0; group < points.rows; ++group) {
    const int64_t first = group * kGroupRows;
    ForEachVector(x.cols, [&](auto d, int64_t col) HWY_ATTR {
      const auto in = [&](int i) HWY_ATTR {
        return first + i < x.rows ? hn::LoadU(d, x.row(first + i) + col) : hn::Zero(d);
      };
      const auto out = [&](int point, auto value) HWY_ATTR {
        hn::StoreU(value, d, points.row(group) + point * x.cols + col);
      };
      const auto x0 = in(0), x1 = in(1), x2 = in(2), x3 = in(3), x4 = in(4), x5 = in(5);
      const auto even1 = Axpy(-4, x2, x4), odd1 = Axpy(-4, x1, x3);
      const auto even2 = hn::Sub(x4, x2), odd2 = hn::Sub(x3, x1);
      out(0, Axpy(4, x0, Axpy(-5, x2, x4)));
      out(1, hn::Add(even1, odd1));
      out(2, hn::Sub(even1, odd1));
      out(3, Axpy(2, odd2, even2));
      out(4, Axpy(-2, odd2, even2));
      out(5, Axpy(4, x1, Axpy(-5, x3, x5)));
    });
  }
}

// In place, from three stretches of `width` lines to six.
void TransformWeights(PanelLine* panel, int64_t width) {
  const Floats d;
  for (int64_t k = 0; k < width; ++k) {
    for (const int64_t unit : {int64_t{0}, kLanes}) {
      const auto at = [&](int stretch) { return panel[stretch * width + k].units + unit; };
      const auto w0 = hn::Load(d, at(0)), w1 = hn::Load(d, at(1)), w2 = hn::Load(d, at(2));
      const auto even1 = hn::Add(w0, w2), even2 = Axpy(4, w2, w0);
      hn::Store(Scale(1.0f / 4, w0), d, at(0));
      hn::Store(Scale(-1.0f / 6, hn::Add(even1, w1)), d, at(1));
      hn::Store(Scale(-1.0f / 6, hn::Sub(even1, w1)), d, at(2));
      hn::Store(Scale(1.0f / 24, Axpy(2, w1, even2)), d, at(3));
      hn::Store(Scale(1.0f / 24, Axpy(-2, w1, even2)), d, at(4));
      hn::Store(w2, d, at(5));
    }
  }
}

// From one group's products, which lie `stride` lines apart, to its four results.
HWY_INLINE void TransformBack(const PanelLine* products, int stride, PanelLine* results) {
  const Floats d;
  for (const int64_t unit : {int64_t{0}, kLanes}) {
    const auto in = [&](int point)
                        HWY_ATTR { return hn::Load(d, products[point * stride].units + unit); };
    const auto even1 = hn::Add(in(1), in(2)), odd1 = hn::Sub(in(1), in(2));
    const auto even2 = hn::Add(in(3), in(4)), odd2 = hn::Sub(in(3), in(4));
    hn::Store(hn::Add(hn::Add(even1, even2), in(0)), d, results[0].units + unit);
    hn::Store(Axpy(2, odd2, odd1), d, results[1].units + unit);
    hn::Store(Axpy(4, even2, even1), d, results[2].units + unit);
    hn::Store(hn::Add(Axpy(8, odd2, odd1), in(5)), d, results[3].units + unit);
  }
}

void MultiplyAtPoints(ConstMatrix points, const PanelLine* panel, Piece piece) {
  const int64_t width = points.cols / kPoints;
  ForEachTile(points.rows, [&](auto groups, int64_t first) HWY_ATTR {
    PanelLine products[kPoints * groups.value];
    for (int point = 0; point < kPoints; ++point) {
      MultiplyTile<groups.value>(points.Rows(first, groups).Cols(point * width, width),
                                 panel + point * width, products + point * groups);
    }
    for (int group = 0; group < groups; ++group) {
      PanelLine results[kGroupRows];
      TransformBack(products + group, groups, results);
      const int64_t row = (first + group) * kGroupRows;
      const int64_t count = std::min<int64_t>(kGroupRows, piece.best.rows - row);
      for (int64_t i = 0; i < count; ++i) piece.Offer(row + i, results[i]);
    }
  });
}

// This thread's working memory.
PanelLine* Scratch(int64_t lines) {
  thread_local std::vector<PanelLine> scratch;
  if (std::ssize(scratch) < lines) scratch.resize(lines);
  return scratch.data();
}

void Maxout(MaxoutTensors<const float> layer, ConstMatrix x, Matrix y, Indices winners) {
  const int64_t width = x.stride;
  const bool winograd = x.cols == kTaps * width;
  // In whole short tiles, since single rows are slow.
  const int64_t groups = hwy::DivCeil(x.rows, kGroupRows * kShortTileRows) * kShortTileRows;
  Matrix points{nullptr, winograd ? groups : 0, kPoints * width};
  const int64_t panel_lines = winograd ? points.cols : x.cols;
  PanelLine* bias = Scratch(1 + panel_lines + points.rows * points.cols / kPanelUnits + 1);
  PanelLine* panel = bias + 1;
  points.data = panel[panel_lines].units;
  TransformRows({x.data, x.rows + kTaps - 1, width}, points);

  for (int64_t unit = 0; unit < y.cols; unit += kPanelUnits) {
    const int64_t units = std::min(kPanelUnits, y.cols - unit);
    for (int index = 0; index < layer.pieces; ++index) {
      const Piece piece{index, bias, y.Cols(unit, units), winners.Cols(unit, units)};
      Pack(layer.Units(unit, units), index, panel, *bias);
      if (winograd) {
        TransformWeights(panel, width);
        MultiplyAtPoints(points, panel, piece);
      } else {
        MultiplyDirectly(x, panel, piece);
      }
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
