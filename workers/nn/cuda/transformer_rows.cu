// A transformer's kernels besides attention. A thread takes one value, or a warp one row of a norm.

#include <cmath>

#include "nn/cuda/column_sums.cuh"
#include "nn/cuda/cuda_device.h"

namespace peertrain::trainer {
namespace {

using cuda::kWarp;
using cuda::Lane;
using cuda::WarpSum;

cuda::Grid ThreadForEachValue(ConstMatrix x) { return cuda::ThreadForEach(x.rows * x.cols); }

// A thread's value in such a grid. Its row may lie beyond the last.
struct Place {
  __device__ explicit Place(int64_t cols)
      : row(cuda::ThreadIndex() / cols), col(cuda::ThreadIndex() - row * cols) {}

  template <typename T>
  __device__ T& In(MatrixView<T> matrix) const {
    return matrix.row(row)[col];
  }

  int64_t row;
  int64_t col;
};

__global__ void SparseKernel(SparseRows a, ConstMatrix x, Write write, Matrix y) {
  const Place place(y.cols);
  if (place.row >= y.rows) return;
  float sum = write == Write::kAdd ? place.In(y) : 0;
  const int32_t end = a.starts[place.row + 1];
  for (int32_t entry = a.starts[place.row]; entry < end; ++entry) {
    sum += a.values[entry] * x.row(a.columns[entry])[place.col];
  }
  place.In(y) = sum;
}

__global__ void ScaleKernel(const float* held, ConstMatrix x, Write write, Matrix y) {
  const Place place(y.cols);
  if (place.row >= y.rows) return;
  const float scaled = *held * place.In(x);
  place.In(y) = write == Write::kAdd ? place.In(y) + scaled : scaled;
}

// Held as one, since a second Hold may end the first.
struct Dropouts {
  Dropout before;
  Dropout after;
};

// A lane reads back only what it wrote itself, so the passes over a row need no barrier.
__global__ void NormalizeSumKernel(SumNormTensors<const float> tensors, float epsilon,
                                   const Dropouts* held, ConstMatrix residual, Matrix normalized,
                                   float* scales, Matrix y) {
  const int64_t row = cuda::WarpIndex();
  if (row >= y.rows) return;
  const Dropouts dropouts = *held;
  const auto cols = static_cast<int>(y.cols);
  float* values = normalized.row(row);

  float sum = 0;
  for (int col = Lane(); col < cols; col += kWarp) {
    const float biased = tensors.bias != nullptr ? values[col] + tensors.bias[col] : values[col];
    const float value = fmaf(biased, dropouts.before.Factor(row, col), residual.row(row)[col]);
    values[col] = value;
    sum += value;
  }
  const float mean = WarpSum(sum) / cols;

  float squares = 0;
  for (int col = Lane(); col < cols; col += kWarp) {
    squares = fmaf(values[col] - mean, values[col] - mean, squares);
  }
  const float scale = 1 / sqrtf(WarpSum(squares) / cols + epsilon);
  if (Lane() == 0) scales[row] = scale;

  for (int col = Lane(); col < cols; col += kWarp) {
    const float unit = (values[col] - mean) * scale;
    values[col] = unit;
    y.row(row)[col] =
        fmaf(tensors.gain[col], unit, tensors.shift[col]) * dropouts.after.Factor(row, col);
  }
}

__global__ void NormalizeSumBackwardKernel(const float* gain, const Dropouts* held,
                                           ConstMatrix normalized, const float* scales,
                                           Matrix gradient, Matrix dx) {
  const int64_t row = cuda::WarpIndex();
  if (row >= dx.rows) return;
  const Dropouts dropouts = *held;
  const auto cols = static_cast<int>(dx.cols);
  const float* units = normalized.row(row);
  const auto d_unit = [&](int col) {
    return gradient.row(row)[col] * dropouts.after.Factor(row, col) * gain[col];
  };

  float sum = 0;
  float along = 0;
  for (int col = Lane(); col < cols; col += kWarp) {
    const float d = d_unit(col);
    sum += d;
    along = fmaf(d, units[col], along);
  }
  const float mean = WarpSum(sum) / cols;
  const float mean_along = WarpSum(along) / cols;
  const float scale = scales[row];

  for (int col = Lane(); col < cols; col += kWarp) {
    const float d_sum = scale * (d_unit(col) - mean - units[col] * mean_along);
    gradient.row(row)[col] = d_sum;
    dx.row(row)[col] = d_sum * dropouts.before.Factor(row, col);
  }
}

// The gradients of the gain and the shift, side by side as the columns of one sum.
struct NormTerms {
  ConstMatrix dy;
  const Dropouts* held;
  ConstMatrix normalized;

  __device__ float operator()(RowShare rows, int64_t col) const {
    const Dropout after = held->after;
    const int64_t unit = col < dy.cols ? col : col - dy.cols;
    const auto kept = [&](int64_t row) { return dy.row(row)[unit] * after.Factor(row, unit); };
    if (col >= dy.cols) return rows.Sum(kept);
    return rows.Sum([&](int64_t row) { return kept(row) * normalized.row(row)[unit]; });
  }
};

struct AddToNorm {
  int64_t units;
  NormTensors<float> norm;

  __device__ void operator()(int64_t, int64_t col, float sum) const {
    (col < units ? norm.gain[col] : norm.shift[col - units]) += sum;
  }
};

// By erfc, since 1 + erf loses the lower tail.
__device__ float NormalShareBelow(float z) { return 0.5f * erfcf(z * -0.70710678f); }
__device__ float NormalDensity(float z) { return 0.39894228f * expf(-0.5f * z * z); }

__global__ void GeluKernel(const float* bias, ConstMatrix x, Matrix y) {
  const Place place(y.cols);
  if (place.row >= y.rows) return;
  const float z = place.In(x) + bias[place.col];
  place.In(y) = z * NormalShareBelow(z);
}

__global__ void GeluBackwardKernel(const float* bias, Matrix x, Matrix gradient) {
  const Place place(x.cols);
  if (place.row >= x.rows) return;
  const float z = place.In(x) + bias[place.col];
  const float share = NormalShareBelow(z);
  place.In(gradient) *= fmaf(z, NormalDensity(z), share);
  place.In(x) = z * share;
}

}  // namespace

void CudaDevice::MultiplySparse(SparseRows a, ConstMatrix x, Write write, Matrix y) {
  commands_.Launch(SparseKernel, ThreadForEachValue(y), a, x, write, y);
}

// The factor is held, so that one which changes with the batch needs no new graph.
void CudaDevice::Scale(float factor, ConstMatrix x, Write write, Matrix y) {
  commands_.Launch(ScaleKernel, ThreadForEachValue(y), commands_.Hold(factor), x, write, y);
}

void CudaDevice::NormalizeSum(const SumNorm& norm, ConstMatrix residual, Matrix y) {
  commands_.Launch(NormalizeSumKernel, cuda::WarpForEach(y.rows), norm.tensors, norm.epsilon,
                   commands_.Hold(Dropouts{norm.before, norm.after}), residual, norm.normalized,
                   norm.scales, y);
}

void CudaDevice::NormalizeSumBackward(const SumNorm& norm, Matrix gradient,
                                      SumNormTensors<float> d_tensors, Matrix dx) {
  const Dropouts* held = commands_.Hold(Dropouts{norm.before, norm.after});
  // First, while `gradient` is still that of y.
  SumColumns(commands_, partial_sums_, NormTerms{gradient, held, norm.normalized}, dx.rows,
             2 * dx.cols, AddToNorm{dx.cols, {d_tensors.gain, d_tensors.shift}});
  commands_.Launch(NormalizeSumBackwardKernel, cuda::WarpForEach(dx.rows), norm.tensors.gain, held,
                   norm.normalized, norm.scales, gradient, dx);
  if (d_tensors.bias != nullptr) AddColumnSums(dx, d_tensors.bias);
}

void CudaDevice::Gelu(const float* bias, ConstMatrix x, Matrix y) {
  commands_.Launch(GeluKernel, ThreadForEachValue(y), bias, x, y);
}

void CudaDevice::GeluBackward(const float* bias, Matrix x, Matrix gradient, float* d_bias) {
  commands_.Launch(GeluBackwardKernel, ThreadForEachValue(x), bias, x, gradient);
  AddColumnSums(gradient, d_bias);
}

}  // namespace peertrain::trainer
