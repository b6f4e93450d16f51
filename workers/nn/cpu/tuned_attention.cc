// Attention for one head of one sequence. Its operands are copied, padded with zeros, to where the
// cache holds them, and weights exist for only one block of queries at a time.

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "nn/cpu/tuned_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/cpu/tuned_attention.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"
#include "nn/cpu/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace peertrain::trainer::HWY_NAMESPACE {
namespace {

constexpr int kRowsAtOnce = kManyRegisters ? 8 : 4;
// Its exponential is 0.
constexpr float kNoScore = -1e30f;

// c = a b or aᵀ b, over the first `depth` rows of b. All else is padded to whole blocks.
template <Product kProduct, Write kWrite>
HWY_NOINLINE void MultiplyPadded(ConstMatrix a, ConstMatrix b, int64_t depth, Matrix c) {
  const Floats d;
  for (int64_t i = 0; i < c.rows; i += kRowsAtOnce) {
    for (int64_t j = 0; j < c.cols; j += 2 * kLanes) {
      hn::Vec<Floats> sums[kRowsAtOnce][2];
#pragma GCC unroll 16
      for (int n = 0; n < 2 * kRowsAtOnce; ++n) {
        const float* old = c.row(i + n / 2) + j + n % 2 * kLanes;
        sums[n / 2][n % 2] = kWrite == Write::kAdd ? hn::Load(d, old) : hn::Zero(d);
      }
      for (int64_t k = 0; k < depth; ++k) {
        const auto left = hn::Load(d, b.row(k) + j);
        const auto right = hn::Load(d, b.row(k) + j + kLanes);
#pragma GCC unroll 8
        for (int r = 0; r < kRowsAtOnce; ++r) {
          const auto factor =
              hn::Set(d, kProduct == Product::kAtB ? a.row(k)[i + r] : a.row(i + r)[k]);
          sums[r][0] = hn::MulAdd(factor, left, sums[r][0]);
          sums[r][1] = hn::MulAdd(factor, right, sums[r][1]);
        }
      }
#pragma GCC unroll 16
      for (int n = 0; n < 2 * kRowsAtOnce; ++n) {
        hn::Store(sums[n / 2][n % 2], d, c.row(i + n / 2) + j + n % 2 * kLanes);
      }
    }
  }
}

constexpr auto kWriteAB = MultiplyPadded<Product::kAB, Write::kOverwrite>;
constexpr auto kAddAtB = MultiplyPadded<Product::kAtB, Write::kAdd>;

void CopyScaled(float factor, ConstMatrix x, Matrix y) {
  for (int64_t i = 0; i < x.rows; ++i) {
    ForEachVector(x.cols, [&](auto d, int64_t col) HWY_ATTR {
      hn::StoreU(hn::Mul(hn::LoadU(d, x.row(i) + col), hn::Set(d, factor)), d, y.row(i) + col);
    });
  }
}

// A head's rows lie too far apart for the processor to fetch them ahead by itself.
void Prefetch(std::initializer_list<ConstMatrix> matrices) {
  constexpr int64_t kFloatsInLine = 16;
  for (const ConstMatrix& x : matrices) {
    for (int64_t i = 0; i < x.rows; ++i) {
      for (int64_t j = 0; j < x.cols; j += kFloatsInLine) __builtin_prefetch(x.row(i) + j, 0, 2);
    }
  }
}

// Hands out padded matrices.
class Scratch {
 public:
  explicit Scratch(float* memory) : next_(memory) {}

  Matrix Take(int64_t rows, int64_t cols) {
    const Matrix taken{next_, InAttentionBlocks(rows), InAttentionBlocks(cols)};
    next_ = taken.row(taken.rows);
    return taken;
  }
  Matrix Zeros(int64_t rows, int64_t cols) {
    const Matrix zeros = Take(rows, cols);
    std::fill(zeros.data, next_, 0.0f);
    return zeros;
  }
  Matrix Copy(ConstMatrix x, float factor = 1) {
    const Matrix copy = Zeros(x.rows, x.cols);
    CopyScaled(factor, x, copy);
    return copy;
  }
  Matrix Transpose(ConstMatrix x) {
    const Matrix transposed = Zeros(x.cols, x.rows);
    // A line of the cache at a time, on both sides.
    constexpr int64_t kSide = 16;
    for (int64_t first = 0; first < x.rows; first += kSide) {
      const ConstMatrix block = x.Rows(first, std::min(kSide, x.rows - first));
      for (int64_t j = 0; j < x.cols; ++j) {
        float* to = transposed.row(j) + first;
        for (int64_t i = 0; i < block.rows; ++i) to[i] = block.row(i)[j];
      }
    }
    return transposed;
  }

 private:
  float* next_;
};

// The queries from `first` on that are taken together, in whole tiles.
int64_t QueriesFrom(int64_t first, int64_t rows) {
  return std::min(kAttentionBlock, (rows - first + kRowsAtOnce - 1) / kRowsAtOnce * kRowsAtOnce);
}

// Replaces scores by their weights after dropout, all times the first result. The second is the
// log of the softmax's sum.
std::pair<float, float> Weigh(Dropout dropout, int64_t size, float* scores) {
  const Floats d;
  auto tops = hn::Load(d, scores);
  for (int64_t j = kLanes; j < size; j += kLanes) tops = hn::Max(tops, hn::Load(d, scores + j));
  tops = hn::MaxOfLanes(d, tops);
  auto sums = hn::Zero(d);
  for (int64_t j = 0; j < size; j += kLanes) {
    const auto odds = hn::Exp(d, hn::Sub(hn::Load(d, scores + j), tops));
    sums = hn::Add(sums, odds);
    hn::Store(Drop(d, dropout, j, odds), d, scores + j);
  }
  const float sum = hn::GetLane(hn::SumOfLanes(d, sums));
  return {sum, hn::GetLane(tops) + std::log(sum)};
}

void Attend(const AttentionHead& head, float* memory, Matrix y) {
  Prefetch({head.qkv.q, head.qkv.k, head.qkv.v, y});
  Scratch scratch(memory);
  const Matrix q = scratch.Copy(head.qkv.q, 1 / std::sqrt(static_cast<float>(y.cols)));
  const Matrix k_transposed = scratch.Transpose(head.qkv.k);
  const Matrix v = scratch.Copy(head.qkv.v);
  const Matrix weights = scratch.Take(kAttentionBlock, y.rows);
  const Matrix mixed = scratch.Take(kAttentionBlock, y.cols);
  float sums[kAttentionBlock];
  for (int64_t first = 0; first < y.rows; first += kAttentionBlock) {
    const int64_t padded = QueriesFrom(first, y.rows);
    const int64_t count = std::min(padded, y.rows - first);
    kWriteAB(q.Rows(first, padded), k_transposed, y.cols, weights.Rows(0, padded));
    for (int64_t i = 0; i < count; ++i) {
      std::fill(weights.row(i) + y.rows, weights.row(i + 1), kNoScore);
      std::tie(sums[i], *head.log_sums.row(first + i)) =
          Weigh(head.dropout.From(first + i), weights.cols, weights.row(i));
    }
    kWriteAB(weights, v, y.rows, mixed.Rows(0, padded));
    for (int64_t i = 0; i < count; ++i) {
      CopyScaled(1 / sums[i], mixed.Rows(i, 1).Cols(0, y.cols), y.Rows(first + i, 1));
    }
  }
}

// Replaces scores by their weights after dropout, and those weights' gradients by the scores'.
// `mean` is that of the former under the weights.
void WeighBackward(Dropout dropout, float log_sum, float mean, int64_t size, float* scores,
                   float* gradients) {
  const Floats d;
  for (int64_t j = 0; j < size; j += kLanes) {
    const auto weight = hn::Exp(d, hn::Sub(hn::Load(d, scores + j), hn::Set(d, log_sum)));
    const auto kept = Drop(d, dropout, j, weight);
    hn::Store(kept, d, scores + j);
    const auto d_score =
        hn::MulSub(kept, hn::Load(d, gradients + j), hn::Mul(weight, hn::Set(d, mean)));
    hn::Store(d_score, d, gradients + j);
  }
}

void AttendBackward(const AttentionHead& head, ConstMatrix y, ConstMatrix dy, float* memory,
                    const HeadTensors<float>& d_qkv) {
  const float scale = 1 / std::sqrt(static_cast<float>(y.cols));
  Prefetch({head.qkv.q, head.qkv.k, head.qkv.v, dy, y, d_qkv.q, d_qkv.k, d_qkv.v});
  Scratch scratch(memory);
  const Matrix q = scratch.Copy(head.qkv.q, scale);
  const Matrix k = scratch.Copy(head.qkv.k);
  const Matrix k_transposed = scratch.Transpose(k.Rows(0, y.rows).Cols(0, y.cols));
  const Matrix v_transposed = scratch.Transpose(head.qkv.v);
  const Matrix d_mixed = scratch.Copy(dy);
  const Matrix dq = scratch.Take(y.rows, y.cols);
  const Matrix dk = scratch.Zeros(y.rows, y.cols);
  const Matrix dv = scratch.Zeros(y.rows, y.cols);
  const Matrix weights = scratch.Take(kAttentionBlock, y.rows);
  const Matrix d_scores = scratch.Take(kAttentionBlock, y.rows);
  for (int64_t first = 0; first < y.rows; first += kAttentionBlock) {
    const int64_t padded = QueriesFrom(first, y.rows);
    const int64_t count = std::min(padded, y.rows - first);
    kWriteAB(q.Rows(first, padded), k_transposed, y.cols, weights.Rows(0, padded));
    kWriteAB(d_mixed.Rows(first, padded), v_transposed, y.cols, d_scores.Rows(0, padded));
    for (int64_t i = 0; i < count; ++i) {
      Total mean;
      ForEachVector(y.cols, [&](auto d, int64_t col) HWY_ATTR {
        mean.Add(d, hn::Mul(hn::LoadU(d, d_mixed.row(first + i) + col),
                            hn::LoadU(d, y.row(first + i) + col)));
      });
      std::fill(weights.row(i) + y.rows, weights.row(i + 1), kNoScore);
      WeighBackward(head.dropout.From(first + i), *head.log_sums.row(first + i), mean.Get(),
                    weights.cols, weights.row(i), d_scores.row(i));
    }
    kAddAtB(weights, d_mixed.Rows(first, count), count, dv);
    kAddAtB(d_scores, q.Rows(first, count), count, dk);
    kWriteAB(d_scores, k, y.rows, dq.Rows(first, padded));
  }
  CopyScaled(scale, dq.Rows(0, y.rows).Cols(0, y.cols), d_qkv.q);
  CopyScaled(1, dk.Rows(0, y.rows).Cols(0, y.cols), d_qkv.k);
  CopyScaled(1, dv.Rows(0, y.rows).Cols(0, y.cols), d_qkv.v);
}

void Install(CpuKernels& kernels) {
  kernels.attend = Attend;
  kernels.attend_backward = AttendBackward;
}

}  // namespace
}  // namespace peertrain::trainer::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peertrain::trainer {

HWY_EXPORT(Install);
void UseTunedAttention(CpuKernels& kernels) { HWY_DYNAMIC_DISPATCH(Install)(kernels); }

}  // namespace peertrain::trainer
#endif
