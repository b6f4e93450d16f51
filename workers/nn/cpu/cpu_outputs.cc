// CpuDevice's kernels for the taggers, the text categorizers and pretraining.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "nn/cpu/cpu_device.h"
#include "nn/cpu/softmax.h"

namespace peertrain::trainer {
namespace {

template <typename T>
std::span<T> SpanOfRow(MatrixView<T> matrix, int64_t row) {
  return {matrix.row(row), static_cast<size_t>(matrix.cols)};
}

float InnerProduct(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0f);
}

double NoGradient(std::span<float> row) {
  std::fill(row.begin(), row.end(), 0.0f);
  return 0;
}

double ClassRowLoss(int32_t right, float smoothing, std::span<float> scores) {
  if (right < 0) return NoGradient(scores);
  Softmax(scores);
  const float wrong = scores.size() > 1 ? smoothing / static_cast<float>(scores.size() - 1) : 0;
  for (int32_t c = 0; c < std::ssize(scores); ++c) scores[c] -= c == right ? 1 - smoothing : wrong;
  return InnerProduct(scores, scores);
}

double SquaredRowLoss(std::span<const float> target, std::span<float> y) {
  for (size_t i = 0; i < y.size(); ++i) y[i] = std::isnan(target[i]) ? 0 : y[i] - target[i];
  return InnerProduct(y, y);
}

double CosineRowLoss(std::span<const float> target, std::span<float> y) {
  if (std::isnan(target[0])) return NoGradient(y);
  float y_squared = 0;
  float target_squared = 0;
  float product = 0;
  for (size_t i = 0; i < y.size(); ++i) {
    const float wanted = target[i] + kCosineOffset;
    y[i] += kCosineOffset;
    y_squared += y[i] * y[i];
    target_squared += wanted * wanted;
    product += y[i] * wanted;
  }
  const float norms = std::sqrt(y_squared) * std::sqrt(target_squared);
  const float cosine = product / norms;
  for (size_t i = 0; i < y.size(); ++i) {
    y[i] = cosine * y[i] / y_squared - (target[i] + kCosineOffset) / norms;
  }
  return 1 - cosine;
}

float WeightOfRow(const Pooling& pooling, int64_t row) {
  return pooling.logits != nullptr ? std::exp(ClipExponent(pooling.logits[row])) : 1;
}

void AddScaledRow(float factor, std::span<const float> from, float* to) {
  for (size_t i = 0; i < from.size(); ++i) to[i] += factor * from[i];
}

}  // namespace

void CpuDevice::Activate(Activation activation, Matrix x) {
  team_.ForShares(x.rows, kRowGrain, [&](int64_t first, int64_t count) {
    for (int64_t row = first; row < first + count; ++row) {
      if (activation == Activation::kSoftmax) {
        Softmax(SpanOfRow(x, row));
        continue;
      }
      for (float& value : SpanOfRow(x, row)) value = 1 / (1 + std::exp(-ClipExponent(value)));
    }
  });
}

void CpuDevice::ActivateBackward(Activation activation, ConstMatrix y, Matrix gradient) {
  const bool softmax = activation == Activation::kSoftmax;
  team_.ForShares(y.rows, kRowGrain, [&](int64_t first, int64_t count) {
    for (int64_t row = first; row < first + count; ++row) {
      const std::span<const float> out = SpanOfRow(y, row);
      const std::span<float> d = SpanOfRow(gradient, row);
      const float mean = softmax ? InnerProduct(out, d) : 0;
      for (size_t i = 0; i < d.size(); ++i) {
        d[i] = out[i] * (softmax ? d[i] - mean : d[i] * (1 - out[i]));
      }
    }
  });
}

void CpuDevice::BestClasses(ConstMatrix scores, int32_t* best) {
  team_.ForShares(scores.rows, kRowGrain, [&](int64_t first, int64_t count) {
    for (int64_t row = first; row < first + count; ++row) {
      float top = -std::numeric_limits<float>::infinity();
      best[row] = 0;
      for (int32_t c = 0; c < scores.cols; ++c) {
        if (scores.row(row)[c] > top) top = scores.row(row)[best[row] = c];
      }
    }
  });
}

void CpuDevice::ClassLoss(const int32_t* classes, float smoothing, Matrix scores, Write write,
                          double* loss) {
  const auto row_loss = [&](int64_t, int64_t row) {
    return ClassRowLoss(classes[row], smoothing, SpanOfRow(scores, row));
  };
  SumLosses(team_.Share(scores.rows, kRowGrain), row_loss, write, loss);
}

void CpuDevice::TargetLoss(Distance distance, ConstMatrix targets, Matrix y, Write write,
                           double* loss) {
  const auto measure = distance == Distance::kCosine ? CosineRowLoss : SquaredRowLoss;
  const auto row_loss = [&](int64_t, int64_t row) {
    return measure(SpanOfRow(targets, row), SpanOfRow(y, row));
  };
  SumLosses(team_.Share(y.rows, kRowGrain), row_loss, write, loss);
}

void CpuDevice::Pool(const Pooling& pooling, ConstMatrix x, Write write, Matrix y) {
  if (write == Write::kOverwrite) Zero(y);
  team_.ForShares(y.rows, kRowGrain, [&](int64_t first, int64_t count) {
    for (int64_t group = first; group < first + count; ++group) {
      const int32_t* range = pooling.ranges.row(group);
      float total = 1;
      if (pooling.totals != nullptr) {
        total = 0;
        for (int32_t row = range[0]; row < range[1]; ++row) total += WeightOfRow(pooling, row);
        pooling.totals[group] = total;
      }
      for (int32_t row = range[0]; row < range[1]; ++row) {
        AddScaledRow(WeightOfRow(pooling, row) / total, SpanOfRow(x, row), y.row(group));
      }
    }
  });
}

void CpuDevice::PoolBackward(const Pooling& pooling, ConstMatrix x, ConstMatrix y, ConstMatrix dy,
                             Matrix dx, float* d_logits) {
  if (pooling.logits != nullptr) std::fill_n(d_logits, dx.rows, 0.0f);
  team_.ForShares(dy.rows, kRowGrain, [&](int64_t first, int64_t count) {
    for (int64_t group = first; group < first + count; ++group) {
      const int32_t* range = pooling.ranges.row(group);
      const std::span<const float> d = SpanOfRow(dy, group);
      const float total = pooling.totals != nullptr ? pooling.totals[group] : 1;
      const float mean = pooling.logits != nullptr ? InnerProduct(SpanOfRow(y, group), d) : 0;
      for (int32_t row = range[0]; row < range[1]; ++row) {
        const float share = WeightOfRow(pooling, row) / total;
        AddScaledRow(share, d, dx.row(row));
        if (pooling.logits == nullptr) continue;
        d_logits[row] = share * (InnerProduct(SpanOfRow(x, row), d) - mean);
      }
    }
  });
}

}  // namespace peertrain::trainer
