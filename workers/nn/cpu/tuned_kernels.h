// The parts of TunedKernels(). Each fills in its own functions, for the instruction set that
// Highway chooses.
#pragma once

#include "nn/cpu/kernels.h"

namespace peertrain::trainer {

void UseTunedMultiply(CpuKernels& kernels);
void UseTunedRowKernels(CpuKernels& kernels);
void UseTunedMaxout(CpuKernels& kernels);
void UseTunedMaxoutBackward(CpuKernels& kernels);
void UseTunedBf16(CpuKernels& kernels);
void UseTunedTransformerRows(CpuKernels& kernels);
void UseTunedAttention(CpuKernels& kernels);

}  // namespace peertrain::trainer
