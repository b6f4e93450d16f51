// Attention in the manner of FlashAttention: weights exist for one pair of tiles at a time.
// Backward finds them twice, by queries and by keys, so that each result has one writer and needs
// no atomics.

#include "nn/cuda/attention_tiles.cuh"
#include "nn/cuda/cuda_device.h"

namespace peertrain::trainer {
namespace {

// A block owns queries. What it has summed is relative to the highest score so far, and shrinks
// when a higher one comes.
template <typename T>
__global__ void __launch_bounds__(kAttentionThreads) AttendKernel(Heads heads, Matrix y) {
  __shared__ typename T::Tile q, k, v;
  __shared__ typename T::PairTile exchange;
  const OwnTile own(heads);
  if (own.first_own >= own.rows) return;
  const bool works = T::WarpOwnsAny(own.rows - own.first_own);
  const Dropout dropout = *heads.held;
  const float scale = own.ScoreScale();
  T::Load(own.In(heads.qkv, 0), own.first_own, q);

  typename T::Sums mixed = {};
  float totals[T::kOwn] = {};
  float tops[T::kOwn];
#pragma unroll
  for (int i = 0; i < T::kOwn; ++i) tops[i] = -INFINITY;

  for (int first = 0; first < own.rows; first += T::kRows) {
    if (first > 0) __syncthreads();
    T::Load(own.In(heads.qkv, 1), first, k);
    T::Load(own.In(heads.qkv, 2), first, v);
    __syncthreads();
    if (!works) continue;

    typename T::Pairs weights = {};
    T::AddDots(q, k, weights);
#pragma unroll
    for (int i = 0; i < T::kOwn; ++i) {
      float top = tops[i];
#pragma unroll
      for (int j = 0; j < T::kMet; ++j) {
        weights[i][j] = first + T::MetRow(j) < own.rows ? weights[i][j] * scale : -INFINITY;
        top = fmaxf(top, weights[i][j]);
      }
      top = TeamMax(top);
      const float shrink = expf(tops[i] - top);
      tops[i] = top;
      totals[i] *= shrink;
#pragma unroll
      for (float& sum : mixed[i]) sum *= shrink;
#pragma unroll
      for (int j = 0; j < T::kMet; ++j) {
        const float odds = expf(weights[i][j] - top);
        totals[i] += odds;
        weights[i][j] =
            odds * own.Kept(dropout, own.first_own + T::OwnRow(i), first + T::MetRow(j));
      }
    }
    T::AddMix(weights, exchange, v, own.rows - first, mixed);
  }

  if (!works) return;
#pragma unroll
  for (int i = 0; i < T::kOwn; ++i) {
    const int query = own.first_own + T::OwnRow(i);
    const float total = TeamSum(totals[i]);
    T::Store(1 / total, mixed[i], own.In(y), query);
    if (Member() == 0 && query < own.rows) own.At(heads.log_sums, query) = tops[i] + logf(total);
  }
}

// What backward knows of a query's whole softmax.
struct Softmax {
  float log_sum = 0;
  // Of the weights' gradients, under the weights. That is dy · y.
  float mean = 0;
};

// Replaces q · k by the weight after dropout, and dy · v by the score's gradient.
__device__ void WeighBackward(const OwnTile& own, const Dropout& dropout, float scale,
                              Softmax softmax, int query, int key, float& weight, float& gradient) {
  const bool inside = query < own.rows && key < own.rows;
  const float share = inside ? expf(weight * scale - softmax.log_sum) : 0;
  const float kept = own.Kept(dropout, query, key);
  weight = share * kept;
  gradient = share * (kept * gradient - softmax.mean);
}

// A block owns queries. It leaves each Softmax::mean in `means`, for KeysBackwardKernel.
template <typename T>
__global__ void __launch_bounds__(kAttentionThreads)
    QueriesBackwardKernel(Heads heads, ConstMatrix y, ConstMatrix dy, Matrix means, Matrix d_qkv) {
  __shared__ typename T::Tile q, d_mixed, k, v;
  __shared__ typename T::PairTile exchange;
  const OwnTile own(heads);
  if (own.first_own >= own.rows) return;
  const bool works = T::WarpOwnsAny(own.rows - own.first_own);
  const Dropout dropout = *heads.held;
  const float scale = own.ScoreScale();
  T::Load(own.In(heads.qkv, 0), own.first_own, q);
  T::Load(own.In(dy), own.first_own, d_mixed);

  Softmax softmaxes[T::kOwn];
#pragma unroll
  for (int i = 0; i < T::kOwn; ++i) {
    const int query = own.first_own + T::OwnRow(i);
    float sum = 0;
    for (int col = Member(); query < own.rows && col < own.width; col += kTeam) {
      sum = fmaf(own.In(dy).row(query)[col], own.In(y).row(query)[col], sum);
    }
    if (works) sum = TeamSum(sum);
    if (query >= own.rows) continue;
    softmaxes[i] = {own.At(heads.log_sums, query), sum};
    if (Member() == 0) own.At(means, query) = sum;
  }

  typename T::Sums dq = {};
  for (int first = 0; first < own.rows; first += T::kRows) {
    if (first > 0) __syncthreads();
    T::Load(own.In(heads.qkv, 1), first, k);
    T::Load(own.In(heads.qkv, 2), first, v);
    __syncthreads();
    if (!works) continue;

    typename T::Pairs weights = {}, gradients = {};
    T::AddDots(q, k, weights);
    T::AddDots(d_mixed, v, gradients);
#pragma unroll
    for (int n = 0; n < T::kOwn * T::kMet; ++n) {
      const int i = n / T::kMet, j = n % T::kMet;
      WeighBackward(own, dropout, scale, softmaxes[i], own.first_own + T::OwnRow(i),
                    first + T::MetRow(j), weights[i][j], gradients[i][j]);
    }
    T::AddMix(gradients, exchange, k, own.rows - first, dq);
  }
#pragma unroll
  for (int i = 0; i < T::kOwn; ++i) {
    T::Store(scale, dq[i], own.In(d_qkv, 0), own.first_own + T::OwnRow(i));
  }
}

// A block owns keys and their values.
template <typename T>
__global__ void __launch_bounds__(kAttentionThreads)
    KeysBackwardKernel(Heads heads, ConstMatrix dy, Matrix means, Matrix d_qkv) {
  __shared__ typename T::Tile k, v, q, d_mixed;
  __shared__ typename T::PairTile exchange;
  const OwnTile own(heads);
  if (own.first_own >= own.rows) return;
  const bool works = T::WarpOwnsAny(own.rows - own.first_own);
  const Dropout dropout = *heads.held;
  const float scale = own.ScoreScale();
  T::Load(own.In(heads.qkv, 1), own.first_own, k);
  T::Load(own.In(heads.qkv, 2), own.first_own, v);

  typename T::Sums dk = {}, dv = {};
  for (int first = 0; first < own.rows; first += T::kRows) {
    if (first > 0) __syncthreads();
    T::Load(own.In(heads.qkv, 0), first, q);
    T::Load(own.In(dy), first, d_mixed);
    __syncthreads();
    if (!works) continue;

    typename T::Pairs weights = {}, gradients = {};
    T::AddDots(k, q, weights);
    T::AddDots(v, d_mixed, gradients);
#pragma unroll
    for (int j = 0; j < T::kMet; ++j) {
      const int query = first + T::MetRow(j);
      Softmax softmax;
      if (query < own.rows) softmax = {own.At(heads.log_sums, query), own.At(means, query)};
#pragma unroll
      for (int i = 0; i < T::kOwn; ++i) {
        WeighBackward(own, dropout, scale, softmax, query, own.first_own + T::OwnRow(i),
                      weights[i][j], gradients[i][j]);
      }
    }
    T::AddMix(weights, exchange, d_mixed, own.rows - first, dv);
    T::AddMix(gradients, exchange, q, own.rows - first, dk);
  }
#pragma unroll
  for (int i = 0; i < T::kOwn; ++i) {
    T::Store(scale, dk[i], own.In(d_qkv, 1), own.first_own + T::OwnRow(i));
    T::Store(1, dv[i], own.In(d_qkv, 2), own.first_own + T::OwnRow(i));
  }
}

}  // namespace

void CudaDevice::Attend(const Attention& attention, Matrix y) {
  LaunchOnHeads(attention, commands_.Hold(attention.dropout),
                [&]<typename T>(T, cuda::Grid grid, const Heads& heads) {
                  commands_.Launch(AttendKernel<T>, grid, heads, y);
                });
}

void CudaDevice::AttendBackward(const Attention& attention, ConstMatrix y, ConstMatrix dy,
                                Matrix d_qkv) {
  const Matrix means = products_.Resize(y.rows, attention.heads);
  LaunchOnHeads(attention, commands_.Hold(attention.dropout),
                [&]<typename T>(T, cuda::Grid grid, const Heads& heads) {
                  commands_.Launch(QueriesBackwardKernel<T>, grid, heads, y, dy, means, d_qkv);
                  commands_.Launch(KeysBackwardKernel<T>, grid, heads, dy, means, d_qkv);
                });
}

}  // namespace peertrain::trainer
