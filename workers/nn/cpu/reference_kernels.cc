#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "nn/cpu/kernels.h"

namespace peertrain::trainer {
namespace {

float Dot(const float* a, const float* b, int64_t size) {
  double sum = 0;
  for (int64_t j = 0; j < size; ++j) sum += double{a[j]} * b[j];
  return static_cast<float>(sum);
}

float Mean(const float* values, int64_t size) {
  double sum = 0;
  for (int64_t j = 0; j < size; ++j) sum += values[j];
  return static_cast<float>(sum / static_cast<double>(size));
}

// y += scale · x
void AddScaled(float scale, const float* x, int64_t size, float* y) {
  for (int64_t j = 0; j < size; ++j) y[j] += scale * x[j];
}

void Multiply(Product product, ConstMatrix a, ConstMatrix b, Write write, Matrix c) {
  const int64_t inner = product == Product::kAtB ? a.rows : a.cols;
  for (int64_t i = 0; i < c.rows; ++i) {
    if (write == Write::kOverwrite) std::fill_n(c.row(i), c.cols, 0.0f);
    if (product == Product::kABt) {
      for (int64_t j = 0; j < c.cols; ++j) c.row(i)[j] += Dot(a.row(i), b.row(j), inner);
      continue;
    }
    for (int64_t k = 0; k < inner; ++k) {
      AddScaled(product == Product::kAtB ? a.row(k)[i] : a.row(i)[k], b.row(k), c.cols, c.row(i));
    }
  }
}

void AddColumnSums(ConstMatrix x, float* sums) {
  for (int64_t i = 0; i < x.rows; ++i) AddScaled(1, x.row(i), x.cols, sums);
}

void Gather(ConstMatrix table, ConstIndices indices, Dropout dropout, Matrix y) {
  for (int64_t i = 0; i < y.rows; ++i) {
    std::fill_n(y.row(i), y.cols, 0.0f);
    for (const int32_t index : std::span(indices.row(i), indices.cols)) {
      if (index >= 0) AddScaled(1, table.row(index), y.cols, y.row(i));
    }
    for (int64_t j = 0; j < y.cols; ++j) y.row(i)[j] *= dropout.Factor(i, j);
  }
}

void GatherBackward(ConstMatrix dy, ConstIndices indices, Dropout dropout, Matrix d_table) {
  for (int64_t i = 0; i < dy.rows; ++i) {
    for (const int32_t index : std::span(indices.row(i), indices.cols)) {
      if (index < 0) continue;
      for (int64_t j = 0; j < dy.cols; ++j) {
        d_table.row(index)[j] += dy.row(i)[j] * dropout.Factor(i, j);
      }
    }
  }
}

void Maxout(MaxoutTensors<const float> layer, ConstMatrix x, Matrix y, Indices winners) {
  for (int64_t i = 0; i < y.rows; ++i) {
    for (int64_t unit = 0; unit < y.cols; ++unit) {
      for (int piece = 0; piece < layer.pieces; ++piece) {
        const int64_t j = unit * layer.pieces + piece;
        const float value = layer.bias[j] + Dot(layer.weights.row(j), x.row(i), x.cols);
        if (piece == 0 || value > y.row(i)[unit]) {
          y.row(i)[unit] = value;
          winners.row(i)[unit] = piece;
        }
      }
    }
  }
}

void MaxoutInputGradient(MaxoutTensors<const float> layer, ConstIndices winners, ConstMatrix dy,
                         Matrix dx) {
  for (int64_t i = 0; i < dy.rows; ++i) {
    for (int64_t unit = 0; unit < dy.cols; ++unit) {
      const int64_t winner = unit * layer.pieces + winners.row(i)[unit];
      AddScaled(dy.row(i)[unit], layer.weights.row(winner), dx.cols, dx.row(i));
    }
  }
}

void MaxoutLayerGradient(ConstMatrix x, ConstIndices winners, ConstMatrix dy,
                         MaxoutTensors<float> d_layer) {
  for (int64_t i = 0; i < dy.rows; ++i) {
    for (int64_t unit = 0; unit < dy.cols; ++unit) {
      const int64_t winner = unit * d_layer.pieces + winners.row(i)[unit];
      AddScaled(dy.row(i)[unit], x.row(i), x.cols, d_layer.weights.row(winner));
      d_layer.bias[winner] += dy.row(i)[unit];
    }
  }
}

void Normalize(NormTensors<const float> norm, Matrix x, float* scales, Dropout dropout,
               ConstMatrix residual, Matrix y) {
  const int64_t n = x.cols;
  for (int64_t i = 0; i < x.rows; ++i) {
    float* row = x.row(i);
    const float mean = Mean(row, n);
    for (int64_t j = 0; j < n; ++j) row[j] -= mean;
    const float variance = Dot(row, row, n) / static_cast<float>(n);
    scales[i] = 1 / std::sqrt(variance + kNormEpsilon);
    for (int64_t j = 0; j < n; ++j) {
      row[j] *= scales[i];
      const float value = (norm.gain[j] * row[j] + norm.shift[j]) * dropout.Factor(i, j);
      y.row(i)[j] = residual.data != nullptr ? residual.row(i)[j] + value : value;
    }
  }
}

void NormalizeBackward(NormTensors<const float> norm, ConstMatrix x, const float* scales,
                       Dropout dropout, ConstMatrix dy, NormTensors<float> d_norm, Matrix dx) {
  const int64_t n = x.cols;
  // The gradient of one row's normalized values.
  std::vector<float> d(n);
  for (int64_t i = 0; i < x.rows; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      const float kept = dy.row(i)[j] * dropout.Factor(i, j);
      d_norm.gain[j] += kept * x.row(i)[j];
      d_norm.shift[j] += kept;
      d[j] = kept * norm.gain[j];
    }
    const float mean = Mean(d.data(), n);
    const float along_x = Dot(d.data(), x.row(i), n) / static_cast<float>(n);
    for (int64_t j = 0; j < n; ++j) {
      dx.row(i)[j] = scales[i] * (d[j] - mean - x.row(i)[j] * along_x);
    }
  }
}

void PickPieces(ConstMatrix x, ConstMatrix addends, Dropout dropout, Matrix y, Indices winners) {
  const int64_t pieces = x.cols / y.cols;
  for (int64_t i = 0; i < y.rows; ++i) {
    for (int64_t unit = 0; unit < y.cols; ++unit) {
      float best = 0;
      for (int piece = 0; piece < pieces; ++piece) {
        const int64_t j = piece * y.cols + unit;
        const float value = x.row(i)[j] + (addends.row(0)[j] + addends.row(1)[j]);
        if (piece == 0 || value > best) {
          best = value;
          winners.row(i)[unit] = piece;
        }
      }
      y.row(i)[unit] = best * dropout.Factor(i, unit);
    }
  }
}

void PickPiecesBackward(ConstIndices winners, Dropout dropout, ConstMatrix dy, Matrix dx) {
  for (int64_t i = 0; i < dy.rows; ++i) {
    std::fill_n(dx.row(i), dx.cols, 0.0f);
    for (int64_t unit = 0; unit < dy.cols; ++unit) {
      dx.row(i)[winners.row(i)[unit] * dy.cols + unit] = dy.row(i)[unit] * dropout.Factor(i, unit);
    }
  }
}

}  // namespace

CpuKernels ReferenceKernels() {
  CpuKernels kernels = {.multiply = Multiply,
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
  UseReferenceTransformerKernels(kernels);
  return kernels;
}

}  // namespace peertrain::trainer
