// A block is one product, and one kernel for maxout, layer norm, dropout and the residual.

#include <cuda_bf16.h>

#include "nn/cuda/column_sums.cuh"
#include "nn/cuda/cuda_device.h"

namespace peertrain::trainer {
namespace {

using cuda::kWarp;
using cuda::Lane;
using cuda::WarpSum;

template <typename T>
MatrixView<T> MatrixIn(void* memory, int64_t rows, int64_t cols) {
  return {static_cast<T*>(memory), rows, cols};
}

template <typename T>
__global__ void CopyKernel(ConstMatrix x, MatrixView<T> y) {
  const int64_t row = cuda::WarpIndex();
  if (row >= y.rows) return;
  for (int64_t col = Lane(); col < y.cols; col += kWarp) y.row(row)[col] = T(x.row(row)[col]);
}

// Adds `windows` to dx, whose rows overlap. A warp takes one stride of dx's memory, and gathers
// from the rows that cover it.
__global__ void FoldKernel(ConstMatrix windows, Matrix dx) {
  const int64_t place = cuda::WarpIndex();
  const int64_t extent = (dx.rows - 1) * dx.stride + dx.cols;
  for (int64_t col = Lane(); col < dx.stride && place * dx.stride + col < extent; col += kWarp) {
    float sum = 0;
    for (int64_t row = place, at = col; row >= 0 && at < dx.cols; --row, at += dx.stride) {
      if (row < dx.rows) sum += windows.row(row)[at];
    }
    dx.row(place)[col] += sum;
  }
}

// A lane reads back only what it wrote itself, so the passes over a row need no barrier.
__global__ void BlockKernel(ConstMatrix products, const float* bias, int pieces,
                            NormTensors<const float> norm, const Dropout* held,
                            ConstMatrix residual, BlockTrace trace, Matrix y) {
  const int64_t row = cuda::WarpIndex();
  if (row >= y.rows) return;
  const Dropout dropout = *held;
  const auto units = static_cast<int>(y.cols);
  float* values = trace.normalized.row(row);

  float sum = 0;
  for (int unit = Lane(); unit < units; unit += kWarp) {
    float largest = 0;
    int winner = 0;
    for (int piece = 0; piece < pieces; ++piece) {
      const float value = products.row(row)[unit * pieces + piece] + bias[unit * pieces + piece];
      if (piece == 0 || value > largest) {
        largest = value;
        winner = piece;
      }
    }
    values[unit] = largest;
    trace.winners.row(row)[unit] = winner;
    sum += largest;
  }
  const float mean = WarpSum(sum) / units;

  float squares = 0;
  for (int unit = Lane(); unit < units; unit += kWarp) {
    squares = fmaf(values[unit] - mean, values[unit] - mean, squares);
  }
  const float scale = 1 / sqrtf(WarpSum(squares) / units + kNormEpsilon);
  if (Lane() == 0) trace.scales[row] = scale;

  for (int unit = Lane(); unit < units; unit += kWarp) {
    const float normalized = (values[unit] - mean) * scale;
    values[unit] = normalized;
    const float kept =
        fmaf(norm.gain[unit], normalized, norm.shift[unit]) * dropout.Factor(row, unit);
    y.row(row)[unit] = residual.data != nullptr ? kept + residual.row(row)[unit] : kept;
  }
}

// Pieces that lost get zeros, since dense products are what a GPU does fastest.
template <typename T>
__global__ void BlockBackwardKernel(ConstMatrix dy, const Dropout* held, const float* gain,
                                    BlockTrace trace, int pieces, MatrixView<T> d_products) {
  const int64_t row = cuda::WarpIndex();
  if (row >= dy.rows) return;
  const Dropout dropout = *held;
  const auto units = static_cast<int>(dy.cols);
  const float* normalized = trace.normalized.row(row);

  float sum = 0;
  float along = 0;
  for (int unit = Lane(); unit < units; unit += kWarp) {
    const float d = dy.row(row)[unit] * dropout.Factor(row, unit) * gain[unit];
    sum += d;
    along = fmaf(d, normalized[unit], along);
  }
  const float mean = WarpSum(sum) / units;
  const float mean_along = WarpSum(along) / units;

  for (int unit = Lane(); unit < units; unit += kWarp) {
    const float d = dy.row(row)[unit] * dropout.Factor(row, unit) * gain[unit];
    const float d_largest = trace.scales[row] * (d - mean - normalized[unit] * mean_along);
    const int winner = trace.winners.row(row)[unit];
    for (int piece = 0; piece < pieces; ++piece) {
      d_products.row(row)[unit * pieces + piece] = T(piece == winner ? d_largest : 0.0f);
    }
  }
}

// The gradients of the gain, the shift and the bias, side by side as the columns of one sum.
template <typename T>
struct VectorTerms {
  ConstMatrix dy;
  const Dropout* held;
  ConstMatrix normalized;
  MatrixView<T> d_products;

  __device__ float operator()(RowShare rows, int64_t col) const {
    const int64_t units = dy.cols;
    if (col >= 2 * units) {
      const int64_t piece = col - 2 * units;
      return rows.Sum([&](int64_t row) { return static_cast<float>(d_products.row(row)[piece]); });
    }
    const Dropout dropout = *held;
    const int64_t unit = col < units ? col : col - units;
    const auto kept = [&](int64_t row) { return dy.row(row)[unit] * dropout.Factor(row, unit); };
    if (col >= units) return rows.Sum(kept);
    return rows.Sum([&](int64_t row) { return kept(row) * normalized.row(row)[unit]; });
  }
};

struct AddToVectors {
  int64_t units;
  NormTensors<float> norm;
  float* bias;

  __device__ void operator()(int64_t, int64_t col, float sum) const {
    if (col < units) {
      norm.gain[col] += sum;
    } else if (col < 2 * units) {
      norm.shift[col - units] += sum;
    } else {
      bias[col - 2 * units] += sum;
    }
  }
};

template <typename T>
Operand CopyAs(CommandList& commands, ConstMatrix x, Buffer<std::byte>& memory) {
  const auto copy = MatrixIn<T>(memory.Resize(x.rows * x.cols * sizeof(T)).data, x.rows, x.cols);
  commands.Launch(CopyKernel<T>, cuda::WarpForEach(x.rows), x, copy);
  return Operand::Of(copy);
}

}  // namespace

Operand CudaDevice::BlockOperand(ConstMatrix x, Buffer<std::byte>& memory) {
  if (precision_ == Precision::kBf16) return CopyAs<__nv_bfloat16>(commands_, x, memory);
  return x.stride < x.cols ? CopyAs<float>(commands_, x, memory) : Operand::Of(x);
}

void CudaDevice::MaxoutBlock(BlockTensors<const float> block, ConstMatrix x, ConstMatrix residual,
                             Dropout dropout, const BlockTrace& trace, Matrix y) {
  if (y.rows == 0) return;
  const Operand inputs = BlockOperand(x, inputs_);
  const Operand weights = BlockOperand(block.maxout.weights, weights_);
  const Matrix products = products_.Resize(x.rows, weights.rows);
  Gemm(Product::kABt, inputs, weights, Write::kOverwrite, products);
  commands_.Launch(BlockKernel, cuda::WarpForEach(y.rows), products, block.maxout.bias,
                   block.maxout.pieces, block.norm, commands_.Hold(dropout), residual, trace, y);
}

template <typename T>
Operand CudaDevice::PiecesBackward(BlockTensors<const float> block, Dropout dropout,
                                   const BlockTrace& trace, ConstMatrix dy,
                                   BlockTensors<float> d_block) {
  const int64_t cols = block.maxout.weights.rows;
  const auto d_products = MatrixIn<T>(products_.Resize(dy.rows, cols).data, dy.rows, cols);
  const Dropout* held = commands_.Hold(dropout);
  commands_.Launch(BlockBackwardKernel<T>, cuda::WarpForEach(dy.rows), dy, held, block.norm.gain,
                   trace, block.maxout.pieces, d_products);
  SumColumns(commands_, partial_sums_, VectorTerms<T>{dy, held, trace.normalized, d_products},
             dy.rows, 2 * dy.cols + cols, AddToVectors{dy.cols, d_block.norm, d_block.maxout.bias});
  return Operand::Of(d_products);
}

void CudaDevice::MaxoutBlockBackward(BlockTensors<const float> block, ConstMatrix x,
                                     Dropout dropout, const BlockTrace& trace, ConstMatrix dy,
                                     BlockTensors<float> d_block, Matrix dx) {
  if (dy.rows == 0) return;
  const Operand d_products = precision_ == Precision::kBf16
                                 ? PiecesBackward<__nv_bfloat16>(block, dropout, trace, dy, d_block)
                                 : PiecesBackward<float>(block, dropout, trace, dy, d_block);
  // Large enough for the windows' gradient too, which takes the inputs' place below.
  const bool overlaps = dx.stride < dx.cols;
  if (overlaps) inputs_.Resize(dx.rows * dx.cols * sizeof(float));
  Gemm(Product::kAtB, d_products, BlockOperand(x, inputs_), Write::kAdd, d_block.maxout.weights);

  const Operand weights = BlockOperand(block.maxout.weights, weights_);
  if (!overlaps) return Gemm(Product::kAB, d_products, weights, Write::kAdd, dx);
  const Matrix d_windows = MatrixIn<float>(inputs_.data(), dx.rows, dx.cols);
  Gemm(Product::kAB, d_products, weights, Write::kOverwrite, d_windows);
  commands_.Launch(FoldKernel, cuda::WarpForEach(dx.rows + dx.cols / dx.stride), d_windows, dx);
}

}  // namespace peertrain::trainer
