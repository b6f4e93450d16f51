#include <Eigen/Core>
#include <cmath>

#include "nn/cpu/kernels.h"

namespace peertrain::trainer {
namespace {

using Dense = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using RowArray = Eigen::Array<float, 1, Eigen::Dynamic>;

Eigen::Map<const Dense, 0, Eigen::OuterStride<>> Map(ConstMatrix m) {
  return {m.data, m.rows, m.cols, Eigen::OuterStride<>(m.stride)};
}
Eigen::Map<Dense, 0, Eigen::OuterStride<>> Map(Matrix m) {
  return {m.data, m.rows, m.cols, Eigen::OuterStride<>(m.stride)};
}

Eigen::Map<const RowArray> Row(const float* data, int64_t size) { return {data, size}; }
Eigen::Map<RowArray> Row(float* data, int64_t size) { return {data, size}; }
template <typename T>
auto Row(MatrixView<T> m, int64_t row) {
  return Row(m.row(row), m.cols);
}

RowArray Mask(Dropout dropout, int64_t row, int64_t cols) {
  RowArray mask(cols);
  for (int64_t col = 0; col < cols; ++col) mask[col] = dropout.Factor(row, col);
  return mask;
}

void Multiply(Product product, ConstMatrix a, ConstMatrix b, Write write, Matrix c) {
  Dense left = Map(a);
  Dense right = Map(b);
  if (product == Product::kAtB) left = Map(a).transpose();
  if (product == Product::kABt) right = Map(b).transpose();
  if (write == Write::kOverwrite) Map(c).setZero();
  Map(c) += left * right;
}

void AddColumnSums(ConstMatrix x, float* sums) {
  for (int64_t i = 0; i < x.rows; ++i) Row(sums, x.cols) += Row(x, i);
}

void Gather(ConstMatrix table, ConstIndices indices, Dropout dropout, Matrix y) {
  for (int64_t i = 0; i < y.rows; ++i) {
    Row(y, i).setZero();
    for (const int32_t index : std::span(indices.row(i), indices.cols)) {
      if (index >= 0) Row(y, i) += Row(table, index);
    }
    Row(y, i) *= Mask(dropout, i, y.cols);
  }
}

void GatherBackward(ConstMatrix dy, ConstIndices indices, Dropout dropout, Matrix d_table) {
  for (int64_t i = 0; i < dy.rows; ++i) {
    for (const int32_t index : std::span(indices.row(i), indices.cols)) {
      if (index >= 0) Row(d_table, index) += Row(dy, i) * Mask(dropout, i, dy.cols);
    }
  }
}

void Maxout(MaxoutTensors<const float> layer, ConstMatrix x, Matrix y, Indices winners) {
  for (int64_t i = 0; i < y.rows; ++i) {
    RowArray pieces = Row(layer.bias, layer.weights.rows);
    for (int64_t j = 0; j < pieces.size(); ++j) {
      pieces[j] += (Row(layer.weights, j) * Row(x, i)).sum();
    }
    for (int64_t unit = 0; unit < y.cols; ++unit) {
      y.row(i)[unit] =
          pieces.segment(unit * layer.pieces, layer.pieces).maxCoeff(&winners.row(i)[unit]);
    }
  }
}

void MaxoutInputGradient(MaxoutTensors<const float> layer, ConstIndices winners, ConstMatrix dy,
                         Matrix dx) {
  for (int64_t i = 0; i < dy.rows; ++i) {
    for (int64_t unit = 0; unit < dy.cols; ++unit) {
      const int64_t winner = unit * layer.pieces + winners.row(i)[unit];
      Row(dx, i) += dy.row(i)[unit] * Row(layer.weights, winner);
    }
  }
}

void MaxoutLayerGradient(ConstMatrix x, ConstIndices winners, ConstMatrix dy,
                         MaxoutTensors<float> d_layer) {
  for (int64_t i = 0; i < dy.rows; ++i) {
    for (int64_t unit = 0; unit < dy.cols; ++unit) {
      const int64_t winner = unit * d_layer.pieces + winners.row(i)[unit];
      Row(d_layer.weights, winner) += dy.row(i)[unit] * Row(x, i);
      d_layer.bias[winner] += dy.row(i)[unit];
    }
  }
}

void Normalize(NormTensors<const float> norm, Matrix x, float* scales, Dropout dropout,
               ConstMatrix residual, Matrix y) {
  const int64_t n = x.cols;
  for (int64_t i = 0; i < x.rows; ++i) {
    const RowArray centred = Row(x, i) - Row(x, i).mean();
    scales[i] = 1 / std::sqrt(centred.square().mean() + kNormEpsilon);
    Row(x, i) = centred * scales[i];
    RowArray result = (Row(norm.gain, n) * Row(x, i) + Row(norm.shift, n)) * Mask(dropout, i, n);
    if (residual.data != nullptr) result += Row(residual, i);
    Row(y, i) = result;
  }
}

void NormalizeBackward(NormTensors<const float> norm, ConstMatrix x, const float* scales,
                       Dropout dropout, ConstMatrix dy, NormTensors<float> d_norm, Matrix dx) {
  const int64_t n = x.cols;
  for (int64_t i = 0; i < x.rows; ++i) {
    const RowArray kept = Row(dy, i) * Mask(dropout, i, n);
    Row(d_norm.gain, n) += kept * Row(x, i);
    Row(d_norm.shift, n) += kept;
    const RowArray d = kept * Row(norm.gain, n);
    Row(dx, i) = scales[i] * (d - d.mean() - Row(x, i) * (d * Row(x, i)).mean());
  }
}

void PickPieces(ConstMatrix x, ConstMatrix addends, Dropout dropout, Matrix y, Indices winners) {
  for (int64_t i = 0; i < y.rows; ++i) {
    const RowArray sum = Row(x, i) + (Row(addends, 0) + Row(addends, 1));
    const auto pieces = Map(ConstMatrix{sum.data(), x.cols / y.cols, y.cols});
    for (int64_t unit = 0; unit < y.cols; ++unit) {
      y.row(i)[unit] = pieces.col(unit).maxCoeff(&winners.row(i)[unit]) * dropout.Factor(i, unit);
    }
  }
}

void PickPiecesBackward(ConstIndices winners, Dropout dropout, ConstMatrix dy, Matrix dx) {
  Map(dx).setZero();
  for (int64_t i = 0; i < dy.rows; ++i) {
    for (int64_t unit = 0; unit < dy.cols; ++unit) {
      dx.row(i)[winners.row(i)[unit] * dy.cols + unit] = dy.row(i)[unit] * dropout.Factor(i, unit);
    }
  }
}

}  // namespace

CpuKernels ReferenceKernels() {
  return {.multiply = Multiply,
          .add_column_sums = AddColumnSums,
          .gather = Gather,
          .gather_backward = GatherBackward,
          .maxout = Maxout,
          .maxout_input_gradient = MaxoutInputGradient,
          .maxout_layer_gradient = MaxoutLayerGradient,
          .normalize = Normalize,
          .normalize_backward = NormalizeBackward,
          .pick_pieces = PickPieces,
          .pick_pieces_backward = PickPiecesBackward};
}

}  // namespace peertrain::trainer
