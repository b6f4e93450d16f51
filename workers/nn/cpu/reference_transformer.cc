// The plain loops of a transformer's kernels, in double precision.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "nn/cpu/kernels.h"

namespace peertrain::trainer {
namespace {

double Inner(const float* a, const float* b, int64_t size) {
  double sum = 0;
  for (int64_t j = 0; j < size; ++j) sum += double{a[j]} * b[j];
  return sum;
}

void NormalizeSum(const SumNorm& norm, ConstMatrix residual, Matrix y) {
  const auto [bias, gain, shift] = norm.tensors;
  std::vector<double> sum(y.cols);
  for (int64_t i = 0; i < y.rows; ++i) {
    float* x = norm.normalized.row(i);
    double mean = 0;
    for (int64_t j = 0; j < y.cols; ++j) {
      const double biased = double{x[j]} + (bias != nullptr ? bias[j] : 0);
      sum[j] = biased * norm.before.Factor(i, j) + residual.row(i)[j];
      mean += sum[j] / y.cols;
    }
    double variance = 0;
    for (const double value : sum) variance += (value - mean) * (value - mean) / y.cols;
    norm.scales[i] = static_cast<float>(1 / std::sqrt(variance + norm.epsilon));
    for (int64_t j = 0; j < y.cols; ++j) {
      x[j] = static_cast<float>((sum[j] - mean) * norm.scales[i]);
      y.row(i)[j] = (gain[j] * x[j] + shift[j]) * norm.after.Factor(i, j);
    }
  }
}

void NormalizeSumBackward(const SumNorm& norm, Matrix gradient, SumNormTensors<float> d_tensors,
                          Matrix dx) {
  for (int64_t i = 0; i < dx.rows; ++i) {
    const float* unit = norm.normalized.row(i);
    float* d = gradient.row(i);
    double mean = 0;
    for (int64_t j = 0; j < dx.cols; ++j) {
      d[j] *= norm.after.Factor(i, j);
      d_tensors.gain[j] += d[j] * unit[j];
      d_tensors.shift[j] += d[j];
      d[j] *= norm.tensors.gain[j];
      mean += double{d[j]} / dx.cols;
    }
    const double along = Inner(d, unit, dx.cols) / dx.cols;
    for (int64_t j = 0; j < dx.cols; ++j) {
      d[j] = static_cast<float>((d[j] - mean - along * unit[j]) * norm.scales[i]);
      dx.row(i)[j] = d[j] * norm.before.Factor(i, j);
      d_tensors.bias[j] += dx.row(i)[j];
    }
  }
}

double NormalShareBelow(double z) { return std::erfc(-z / std::numbers::sqrt2) / 2; }

void Gelu(const float* bias, ConstMatrix x, Matrix y) {
  for (int64_t i = 0; i < x.rows; ++i) {
    for (int64_t j = 0; j < x.cols; ++j) {
      const double z = x.row(i)[j] + bias[j];
      y.row(i)[j] = static_cast<float>(z * NormalShareBelow(z));
    }
  }
}

void GeluBackward(const float* bias, Matrix x, Matrix gradient, float* d_bias) {
  for (int64_t i = 0; i < x.rows; ++i) {
    for (int64_t j = 0; j < x.cols; ++j) {
      const double z = x.row(i)[j] + bias[j];
      const double density = std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
      gradient.row(i)[j] *= static_cast<float>(NormalShareBelow(z) + z * density);
      d_bias[j] += gradient.row(i)[j];
    }
  }
  Gelu(bias, x, x);
}

double Score(const HeadTensors<const float>& qkv, int64_t query, int64_t key) {
  return Inner(qkv.q.row(query), qkv.k.row(key), qkv.q.cols) / std::sqrt(qkv.q.cols);
}

// y += scale · x
void AddRow(double scale, const float* x, int64_t size, float* y) {
  for (int64_t j = 0; j < size; ++j) y[j] += static_cast<float>(scale * x[j]);
}

void Clear(Matrix y) {
  for (int64_t i = 0; i < y.rows; ++i) std::fill_n(y.row(i), y.cols, 0.0f);
}

void Attend(const AttentionHead& head, float*, Matrix y) {
  Clear(y);
  std::vector<double> scores(y.rows);
  for (int64_t i = 0; i < y.rows; ++i) {
    for (int64_t j = 0; j < y.rows; ++j) scores[j] = Score(head.qkv, i, j);
    const double top = *std::max_element(scores.begin(), scores.end());
    double sum = 0;
    for (const double score : scores) sum += std::exp(score - top);
    const double log_sum = top + std::log(sum);
    *head.log_sums.row(i) = static_cast<float>(log_sum);
    for (int64_t j = 0; j < y.rows; ++j) {
      const double weight = std::exp(scores[j] - log_sum) * head.dropout.Factor(i, j);
      AddRow(weight, head.qkv.v.row(j), y.cols, y.row(i));
    }
  }
}

void AttendBackward(const AttentionHead& head, ConstMatrix y, ConstMatrix dy, float*,
                    const HeadTensors<float>& d_qkv) {
  for (const Matrix gradient : {d_qkv.q, d_qkv.k, d_qkv.v}) Clear(gradient);
  for (int64_t i = 0; i < y.rows; ++i) {
    // The mean of the weights' gradients, under the weights.
    const double mean = Inner(dy.row(i), y.row(i), y.cols);
    for (int64_t j = 0; j < y.rows; ++j) {
      const double weight = std::exp(Score(head.qkv, i, j) - *head.log_sums.row(i));
      const double kept = head.dropout.Factor(i, j);
      const double d_weight = kept * Inner(dy.row(i), head.qkv.v.row(j), y.cols);
      const double d_product = weight * (d_weight - mean) / std::sqrt(y.cols);
      AddRow(d_product, head.qkv.k.row(j), y.cols, d_qkv.q.row(i));
      AddRow(d_product, head.qkv.q.row(i), y.cols, d_qkv.k.row(j));
      AddRow(weight * kept, dy.row(i), y.cols, d_qkv.v.row(j));
    }
  }
}

}  // namespace

void UseReferenceTransformerKernels(CpuKernels& kernels) {
  kernels.normalize_sum = NormalizeSum;
  kernels.normalize_sum_backward = NormalizeSumBackward;
  kernels.gelu = Gelu;
  kernels.gelu_backward = GeluBackward;
  kernels.attend = Attend;
  kernels.attend_backward = AttendBackward;
}

}  // namespace peertrain::trainer
