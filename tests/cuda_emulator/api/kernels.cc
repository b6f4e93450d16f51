#include <memory>

#include "cuda_emulator/api/call.h"
#include "cuda_emulator/api/streams.h"
#include "cuda_emulator/core/grid.h"
#include "cuda_emulator/core/settings.h"

namespace peertrain::emulator {
namespace {

// The limit on a V100, and with drivers before CUDA 12.1.
constexpr size_t kMostArgumentBytes = 4096;
constexpr int kOldestArchitecture = CUDART_VERSION >= 13000 ? 75 : 70;

bool Fits(dim3 size, dim3 most) {
  return size.x - 1 < most.x && size.y - 1 < most.y && size.z - 1 < most.z;
}

cudaError_t CheckArchitecture() {
  return settings().architecture < kOldestArchitecture ? cudaErrorNoKernelImageForDevice
                                                       : cudaSuccess;
}

}  // namespace

extern "C" {

cudaError_t CudaEmulatorLaunch(const cudaLaunchConfig_t* config, BoundKernel kernel) {
  const std::shared_ptr<void> closure(kernel.closure, kernel.destroy);
  return Call("cudaLaunchKernelEx", [&] {
    EMULATOR_TRY(CheckArchitecture());
    const dim3 blocks = config->gridDim;
    const dim3 threads = config->blockDim;
    if (!Fits(blocks, {INT32_MAX, 65535, 65535}) || !Fits(threads, {1024, 1024, 64}) ||
        threads.x * threads.y * threads.z > kMostBlockThreads) {
      return cudaErrorInvalidConfiguration;
    }
    if (kernel.closure_bytes - sizeof kernel.address > kMostArgumentBytes)
      return cudaErrorInvalidValue;
    if (config->dynamicSmemBytes != 0 || config->numAttrs != 0) {
      Fault("dynamic shared memory and launch attributes are not emulated");
    }
    const Work work{"a kernel", kernel.address,
                    [kernel, closure, blocks, threads] { RunGrid(kernel, blocks, threads); }};
    return Submit(
        config->stream, [work](Stream& stream) { stream.Add(work); }, &Counts::kernel_launches);
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* func) {
  return Call(__func__, [&] {
    if (func == nullptr) return cudaErrorInvalidDeviceFunction;
    EMULATOR_TRY(CheckArchitecture());
    *attr = {};
    attr->maxThreadsPerBlock = kMostBlockThreads;
    attr->binaryVersion = attr->ptxVersion = settings().architecture;
    return cudaSuccess;
  });
}

}  // extern "C"
}  // namespace peertrain::emulator
