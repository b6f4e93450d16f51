// Kernels that pass over each row once or twice, with dropout worked out on the way.

#include <cmath>

#include "nn/cpu/tuned_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/cpu/tuned_rows.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "hwy/highway.h"
#include "nn/cpu/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace peertrain::trainer::HWY_NAMESPACE {
namespace {

void AddColumnSums(ConstMatrix x, float* sums) {
  ForEachStrip(x.cols, [&](auto d, auto vectors, int64_t col) HWY_ATTR {
    Strip<decltype(d), decltype(vectors)::value> strip;
    for (int64_t i = 0; i < x.rows; ++i) strip.AddScaled(hn::Set(d, 1.0f), x.row(i) + col);
    strip.AddTo(sums + col);
  });
}

void Gather(ConstMatrix table, ConstIndices indices, Dropout dropout, Matrix y) {
  for (int64_t i = 0; i < y.rows; ++i) {
    const Dropout mask = dropout.From(i);
    ForEachVector(y.cols, [&](auto d, int64_t col) HWY_ATTR {
      auto sum = hn::Zero(d);
      for (int64_t j = 0; j < indices.cols; ++j) {
        const int32_t index = indices.row(i)[j];
        if (index >= 0) sum = hn::Add(sum, hn::LoadU(d, table.row(index) + col));
      }
      hn::StoreU(Drop(d, mask, col, sum), d, y.row(i) + col);
    });
  }
}

void GatherBackward(ConstMatrix dy, ConstIndices indices, Dropout dropout, Matrix d_table) {
  for (int64_t i = 0; i < dy.rows; ++i) {
    const Dropout mask = dropout.From(i);
    ForEachVector(dy.cols, [&](auto d, int64_t col) HWY_ATTR {
      const auto kept = Drop(d, mask, col, hn::LoadU(d, dy.row(i) + col));
      for (int64_t j = 0; j < indices.cols; ++j) {
        const int32_t index = indices.row(i)[j];
        if (index >= 0) AddTo(d, kept, d_table.row(index) + col);
      }
    });
  }
}

void Normalize(NormTensors<const float> norm, Matrix x, float* scales, Dropout dropout,
               ConstMatrix residual, Matrix y) {
  const float per_col = 1 / static_cast<float>(x.cols);
  for (int64_t i = 0; i < x.rows; ++i) {
    float* row = x.row(i);
    Total sum;
    ForEachVector(x.cols,
                  [&](auto d, int64_t col) HWY_ATTR { sum.Add(d, hn::LoadU(d, row + col)); });
    const float scale = scales[i] = Centre(sum.Get() * per_col, kNormEpsilon, x.cols, row);

    const Dropout mask = dropout.From(i);
    ForEachVector(x.cols, [&](auto d, int64_t col) HWY_ATTR {
      const auto unit = hn::Mul(hn::LoadU(d, row + col), hn::Set(d, scale));
      hn::StoreU(unit, d, row + col);
      auto result = hn::MulAdd(unit, hn::LoadU(d, norm.gain + col), hn::LoadU(d, norm.shift + col));
      result = Drop(d, mask, col, result);
      if (residual.data != nullptr) result = hn::Add(result, hn::LoadU(d, residual.row(i) + col));
      hn::StoreU(result, d, y.row(i) + col);
    });
  }
}

void NormalizeBackward(NormTensors<const float> norm, ConstMatrix x, const float* scales,
                       Dropout dropout, ConstMatrix dy, NormTensors<float> d_norm, Matrix dx) {
  const float per_col = 1 / static_cast<float>(x.cols);
  for (int64_t i = 0; i < x.rows; ++i) {
    const Dropout mask = dropout.From(i);
    Total sum;
    Total along_x;
    ForEachVector(x.cols, [&](auto d, int64_t col) HWY_ATTR {
      const auto unit = hn::LoadU(d, x.row(i) + col);
      const auto kept = Drop(d, mask, col, hn::LoadU(d, dy.row(i) + col));
      AddTo(d, hn::Mul(kept, unit), d_norm.gain + col);
      AddTo(d, kept, d_norm.shift + col);
      const auto d_unit = hn::Mul(kept, hn::LoadU(d, norm.gain + col));
      hn::StoreU(d_unit, d, dx.row(i) + col);
      sum.Add(d, d_unit);
      along_x.Add(d, hn::Mul(d_unit, unit));
    });

    const float mean = sum.Get() * per_col;
    const float slope = along_x.Get() * per_col;
    const float scale = scales[i];
    ForEachVector(x.cols, [&](auto d, int64_t col) HWY_ATTR {
      const auto fit =
          hn::MulAdd(hn::LoadU(d, x.row(i) + col), hn::Set(d, slope), hn::Set(d, mean));
      const auto rest = hn::Sub(hn::LoadU(d, dx.row(i) + col), fit);
      hn::StoreU(hn::Mul(rest, hn::Set(d, scale)), d, dx.row(i) + col);
    });
  }
}

void PickPieces(ConstMatrix x, ConstMatrix addends, Dropout dropout, Matrix y, Indices winners) {
  const auto pieces = static_cast<int32_t>(x.cols / y.cols);
  for (int64_t i = 0; i < y.rows; ++i) {
    const Dropout mask = dropout.From(i);
    ForEachVector(y.cols, [&](auto d, int64_t unit) HWY_ATTR {
      const hn::RebindToSigned<decltype(d)> di;
      auto best = hn::Zero(d);
      auto winner = hn::Zero(di);
      for (int32_t piece = 0; piece < pieces; ++piece) {
        const int64_t col = piece * y.cols + unit;
        const auto addend =
            hn::Add(hn::LoadU(d, addends.row(0) + col), hn::LoadU(d, addends.row(1) + col));
        const auto value = hn::Add(hn::LoadU(d, x.row(i) + col), addend);
        if (piece == 0) best = value;
        const auto larger = hn::Gt(value, best);
        best = hn::IfThenElse(larger, value, best);
        winner = hn::IfThenElse(hn::RebindMask(di, larger), hn::Set(di, piece), winner);
      }
      hn::StoreU(Drop(d, mask, unit, best), d, y.row(i) + unit);
      hn::StoreU(winner, di, winners.row(i) + unit);
    });
  }
}

void PickPiecesBackward(ConstIndices winners, Dropout dropout, ConstMatrix dy, Matrix dx) {
  const auto pieces = static_cast<int32_t>(dx.cols / dy.cols);
  for (int64_t i = 0; i < dy.rows; ++i) {
    const Dropout mask = dropout.From(i);
    ForEachVector(dy.cols, [&](auto d, int64_t unit) HWY_ATTR {
      const hn::RebindToSigned<decltype(d)> di;
      const auto kept = Drop(d, mask, unit, hn::LoadU(d, dy.row(i) + unit));
      const auto winner = hn::LoadU(di, winners.row(i) + unit);
      for (int32_t piece = 0; piece < pieces; ++piece) {
        const auto won = hn::RebindMask(d, hn::Eq(winner, hn::Set(di, piece)));
        hn::StoreU(hn::IfThenElseZero(won, kept), d, dx.row(i) + piece * dy.cols + unit);
      }
    });
  }
}

void Install(CpuKernels& kernels) {
  kernels.add_column_sums = AddColumnSums;
  kernels.gather = Gather;
  kernels.gather_backward = GatherBackward;
  kernels.normalize = Normalize;
  kernels.normalize_backward = NormalizeBackward;
  kernels.pick_pieces = PickPieces;
  kernels.pick_pieces_backward = PickPiecesBackward;
}

}  // namespace
}  // namespace peertrain::trainer::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peertrain::trainer {

HWY_EXPORT(Install);
void UseTunedRowKernels(CpuKernels& kernels) { HWY_DYNAMIC_DISPATCH(Install)(kernels); }

}  // namespace peertrain::trainer
#endif
