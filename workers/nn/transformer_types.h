// The arguments of the kernels that a transformer needs of a Device.
#pragma once

#include <cstdint>

#include "nn/dropout.h"
#include "nn/matrix.h"

namespace peertrain::trainer {

// What ends each half of a transformer's layer, and its embeddings:
//   y = after(gain · normalize(before(x + bias) + residual) + shift)
template <typename T>
struct SumNormTensors {
  // May be null.
  T* bias = nullptr;
  T* gain = nullptr;
  T* shift = nullptr;
};

struct SumNorm {
  SumNormTensors<const float> tensors;
  float epsilon = 0;
  Dropout before;
  Dropout after;
  // The forward pass takes x here, and leaves the rows with mean 0 and variance 1.
  Matrix normalized;
  // [rows]: the factor that gave that variance.
  float* scales = nullptr;
};

inline constexpr int kMaxHeadWidth = 128;

// Self-attention within each of some sequences that lie end to end. For each head,
//   y = dropout(softmax(q kᵀ / √(head width))) v
struct Attention {
  // [sequences + 1]: each one's first row, and then the number of rows. None is empty.
  const int32_t* starts = nullptr;
  int64_t sequences = 0;
  // No sequence has more rows.
  int64_t longest = 0;
  int64_t heads = 1;
  // [rows, 3 × width]: queries, keys and values, each one head after another. A head is at most
  // kMaxHeadWidth wide.
  ConstMatrix qkv;
  // A weight is at row (query's row × heads + head), and at the key's place in its sequence.
  Dropout dropout;
  // [rows, heads]: the log of each softmax's sum, from which backward finds the weights again.
  Matrix log_sums;

  constexpr int64_t width() const { return qkv.cols / 3; }
  constexpr int64_t head_width() const { return width() / heads; }
};

// A sparse matrix. Row i has the entries from starts[i] up to starts[i + 1].
struct SparseRows {
  const int32_t* starts = nullptr;
  const int32_t* columns = nullptr;
  const float* values = nullptr;
};

}  // namespace peertrain::trainer
