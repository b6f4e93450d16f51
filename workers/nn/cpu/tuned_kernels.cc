#include "nn/cpu/tuned_kernels.h"

namespace peertrain::trainer {

CpuKernels TunedKernels() {
  CpuKernels kernels{};
  UseTunedMultiply(kernels);
  UseTunedRowKernels(kernels);
  UseTunedMaxout(kernels);
  UseTunedMaxoutBackward(kernels);
  UseTunedBf16(kernels);
  UseTunedTransformerRows(kernels);
  UseTunedAttention(kernels);
  return kernels;
}

}  // namespace peertrain::trainer
