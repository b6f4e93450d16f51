#include "nn/cpu/tuned_kernels.h"

#include <oneapi/dnnl/dnnl.h>

#include "base/instructions.h"

namespace peertrain::trainer {

CpuKernels TunedKernels() {
  // Only the first call counts, and it must come before any product.
  if (Avx512IsOff()) dnnl_set_max_cpu_isa(dnnl_cpu_isa_avx2);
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
