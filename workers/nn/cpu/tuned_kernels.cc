#include "nn/cpu/tuned_kernels.h"

namespace peertrain::trainer {

CpuKernels TunedKernels() {
  CpuKernels kernels{};
  UseTunedMultiply(kernels);
  UseTunedRowKernels(kernels);
  UseTunedMaxout(kernels);
  UseTunedMaxoutBackward(kernels);
  return kernels;
}

}  // namespace peertrain::trainer
