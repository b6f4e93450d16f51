#pragma once

#include "nn/device.h"

namespace peertrain::trainer {

using ConstBf16Matrix = MatrixView<const uint16_t>;

// One head's columns of one sequence's rows.
template <typename T>
struct HeadTensors {
  MatrixView<T> q;
  MatrixView<T> k;
  MatrixView<T> v;
};

struct AttentionHead {
  HeadTensors<const float> qkv;
  // By query and key.
  Dropout dropout;
  // One column.
  Matrix log_sums;
};

// Attention pads both sizes to multiples of this, and takes as many queries at a time.
inline constexpr int64_t kAttentionBlock = 32;

constexpr int64_t InAttentionBlocks(int64_t size) {
  return (size + kAttentionBlock - 1) / kAttentionBlock * kAttentionBlock;
}

// The floats of working memory for one head, in either direction.
constexpr int64_t AttentionScratch(int64_t rows, int64_t width) {
  return InAttentionBlocks(rows) * (8 * InAttentionBlocks(width) + 2 * kAttentionBlock);
}

// The arithmetic that CpuDevice shares out among its threads. Each function runs on the calling
// thread alone, and has the contract of its namesake in CpuDevice.
struct CpuKernels {
  void (*multiply)(Product product, ConstMatrix a, ConstMatrix b, Write write, Matrix c);
  void (*add_column_sums)(ConstMatrix x, float* sums);

  void (*gather)(ConstMatrix table, ConstIndices indices, Dropout dropout, Matrix y);
  void (*gather_backward)(ConstMatrix dy, ConstIndices indices, Dropout dropout, Matrix d_table);

  void (*maxout)(MaxoutTensors<const float> layer, ConstMatrix x, Matrix y, Indices winners);
  // The two halves of MaxoutBackward.
  void (*maxout_input_gradient)(MaxoutTensors<const float> layer, ConstIndices winners,
                                ConstMatrix dy, Matrix dx);
  void (*maxout_layer_gradient)(ConstMatrix x, ConstIndices winners, ConstMatrix dy,
                                MaxoutTensors<float> d_layer);

  void (*normalize)(NormTensors<const float> norm, Matrix x, float* scales, Dropout dropout,
                    ConstMatrix residual, Matrix y);
  void (*normalize_backward)(NormTensors<const float> norm, ConstMatrix x, const float* scales,
                             Dropout dropout, ConstMatrix dy, NormTensors<float> d_norm, Matrix dx);

  // y[i] = dropout(the largest piece of x[i] + both rows of `addends`), as in StateLayer.
  void (*pick_pieces)(ConstMatrix x, ConstMatrix addends, Dropout dropout, Matrix y,
                      Indices winners);
  // Overwrites dx.
  void (*pick_pieces_backward)(ConstIndices winners, Dropout dropout, ConstMatrix dy, Matrix dx);

  // The reference has neither.
  void (*round_to_bf16)(ConstMatrix x, MatrixView<uint16_t> y);
  void (*multiply_bf16)(Product product, ConstBf16Matrix a, ConstBf16Matrix b, Write write,
                        Matrix c);

  void (*normalize_sum)(const SumNorm& norm, ConstMatrix residual, Matrix y);
  // d_tensors.bias is never null.
  void (*normalize_sum_backward)(const SumNorm& norm, Matrix gradient,
                                 SumNormTensors<float> d_tensors, Matrix dx);
  void (*gelu)(const float* bias, ConstMatrix x, Matrix y);
  void (*gelu_backward)(const float* bias, Matrix x, Matrix gradient, float* d_bias);
  // `scratch` is aligned, and has AttentionScratch floats.
  void (*attend)(const AttentionHead& head, float* scratch, Matrix y);
  void (*attend_backward)(const AttentionHead& head, ConstMatrix y, ConstMatrix dy, float* scratch,
                          const HeadTensors<float>& d_qkv);
};

// Plain loops, to be read and to test against.
CpuKernels ReferenceKernels();
// A part of those.
void UseReferenceTransformerKernels(CpuKernels& kernels);

// Highway and oneDNN, with the best instructions that this CPU has.
CpuKernels TunedKernels();
// Whether their multiply_bf16 can be called. It takes bf16 instructions.
bool CpuMultipliesBf16();

}  // namespace peertrain::trainer
