#pragma once

#include "nn/device.h"

namespace peertrain::trainer {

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
};

// Plain loops, to be read and to test against.
CpuKernels ReferenceKernels();

// Highway and oneDNN, with the best instructions that this CPU has.
CpuKernels TunedKernels();

}  // namespace peertrain::trainer
