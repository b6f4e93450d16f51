// CpuDevice's kernels for transformers.

#include <algorithm>

#include "nn/cpu/cpu_device.h"

namespace peertrain::trainer {
namespace {

void WriteScaled(float factor, const float* x, int64_t size, Write write, float* y) {
  if (write == Write::kOverwrite) {
    for (int64_t j = 0; j < size; ++j) y[j] = factor * x[j];
  } else {
    for (int64_t j = 0; j < size; ++j) y[j] += factor * x[j];
  }
}

SumNorm RowsOf(SumNorm norm, int64_t first, int64_t count) {
  norm.before = norm.before.From(first);
  norm.after = norm.after.From(first);
  norm.normalized = norm.normalized.Rows(first, count);
  norm.scales += first;
  return norm;
}

// One head of one sequence.
struct HeadPlace {
  HeadPlace(const Attention& attention, int64_t task)
      : all(attention),
        head(task % attention.heads),
        first(attention.starts[task / attention.heads]),
        rows(attention.starts[task / attention.heads + 1] - first) {}

  template <typename T>
  MatrixView<T> In(MatrixView<T> matrix, int64_t third = 0) const {
    return matrix.Rows(first, rows)
        .Cols((third * all.heads + head) * all.head_width(), all.head_width());
  }
  template <typename T>
  HeadTensors<T> Thirds(MatrixView<T> qkv) const {
    return {In(qkv, 0), In(qkv, 1), In(qkv, 2)};
  }
  AttentionHead Inputs() const {
    Dropout dropout = all.dropout.From(first * all.heads + head);
    dropout.row_step *= static_cast<uint32_t>(all.heads);
    return {Thirds(all.qkv), dropout, all.log_sums.Rows(first, rows).Cols(head, 1)};
  }

  const Attention& all;
  int64_t head;
  int64_t first;
  int64_t rows;
};

}  // namespace

ConstBf16Matrix CpuDevice::Rounded(ConstMatrix x, Buffer<uint16_t>& memory) {
  const MatrixView<uint16_t> rounded = memory.Resize(x.rows, x.cols);
  team_.ForShares(x.rows, kRowGrain, [&](int64_t first, int64_t count) {
    kernels_.round_to_bf16(x.Rows(first, count), rounded.Rows(first, count));
  });
  return rounded;
}

void CpuDevice::MultiplyRounded(Product product, ConstMatrix a, ConstMatrix b, Write write,
                                Matrix c) {
  // oneDNN refuses an empty result.
  if (c.cols == 0) return;
  if (precision_ != Precision::kBf16 || a.rows == 0 || a.cols == 0) {
    return Multiply(product, a, b, write, c);
  }
  const ConstBf16Matrix left = Rounded(a, rounded_a_);
  const ConstBf16Matrix right = Rounded(b, rounded_b_);
  const bool transposed = product == Product::kAtB;
  team_.ForShares(c.rows, transposed ? kColumnGrain : kRowGrain, [&](int64_t first, int64_t count) {
    kernels_.multiply_bf16(product, transposed ? left.Cols(first, count) : left.Rows(first, count),
                           right, write, c.Rows(first, count));
  });
}

void CpuDevice::MultiplySparse(SparseRows a, ConstMatrix x, Write write, Matrix y) {
  team_.ForShares(y.rows, kRowGrain, [&](int64_t first, int64_t count) {
    for (int64_t i = first; i < first + count; ++i) {
      if (write == Write::kOverwrite) std::fill_n(y.row(i), y.cols, 0.0f);
      for (int32_t entry = a.starts[i]; entry < a.starts[i + 1]; ++entry) {
        WriteScaled(a.values[entry], x.row(a.columns[entry]), y.cols, Write::kAdd, y.row(i));
      }
    }
  });
}

void CpuDevice::Scale(float factor, ConstMatrix x, Write write, Matrix y) {
  team_.ForShares(y.rows, kRowGrain, [&](int64_t first, int64_t count) {
    for (int64_t i = first; i < first + count; ++i) {
      WriteScaled(factor, x.row(i), y.cols, write, y.row(i));
    }
  });
}

void CpuDevice::NormalizeSum(const SumNorm& norm, ConstMatrix residual, Matrix y) {
  team_.ForShares(y.rows, kRowGrain, [&](int64_t first, int64_t count) {
    kernels_.normalize_sum(RowsOf(norm, first, count), residual.Rows(first, count),
                           y.Rows(first, count));
  });
}

void CpuDevice::NormalizeSumBackward(const SumNorm& norm, Matrix gradient,
                                     SumNormTensors<float> d_tensors, Matrix dx) {
  const int64_t cols = dx.cols;
  const auto part = [&](int64_t first, int64_t count, float* sums) {
    kernels_.normalize_sum_backward(RowsOf(norm, first, count), gradient.Rows(first, count),
                                    {sums, sums + cols, sums + 2 * cols}, dx.Rows(first, count));
  };
  SumOverRows(dx.rows, cols, {d_tensors.bias, d_tensors.gain, d_tensors.shift}, part);
}

void CpuDevice::Gelu(const float* bias, ConstMatrix x, Matrix y) {
  team_.ForShares(y.rows, kRowGrain, [&](int64_t first, int64_t count) {
    kernels_.gelu(bias, x.Rows(first, count), y.Rows(first, count));
  });
}

void CpuDevice::GeluBackward(const float* bias, Matrix x, Matrix gradient, float* d_bias) {
  SumOverRows(x.rows, x.cols, {d_bias}, [&](int64_t first, int64_t count, float* sums) {
    kernels_.gelu_backward(bias, x.Rows(first, count), gradient.Rows(first, count), sums);
  });
}

template <typename Visit>
void CpuDevice::ForEachHead(const Attention& attention, const Visit& visit) {
  const int64_t tasks = attention.sequences * attention.heads;
  const int64_t threads = std::min<int64_t>(team_.threads(), tasks);
  const Matrix scratch =
      per_thread_.Resize(threads, AttentionScratch(attention.longest, attention.head_width()));
  team_.Run(threads, [&](int64_t thread) {
    for (int64_t task = thread; task < tasks; task += threads) {
      visit(HeadPlace(attention, task), scratch.row(thread));
    }
  });
}

void CpuDevice::Attend(const Attention& attention, Matrix y) {
  ForEachHead(attention, [&](const HeadPlace& place, float* scratch) {
    kernels_.attend(place.Inputs(), scratch, place.In(y));
  });
}

void CpuDevice::AttendBackward(const Attention& attention, ConstMatrix y, ConstMatrix dy,
                               Matrix d_qkv) {
  ForEachHead(attention, [&](const HeadPlace& place, float* scratch) {
    kernels_.attend_backward(place.Inputs(), place.In(y), place.In(dy), scratch,
                             place.Thirds(d_qkv));
  });
}

}  // namespace peertrain::trainer
