// Included ahead of every .cu file, so that g++ can compile it.
#pragma once

// NVIDIA's headers define __global__, __device__ and __host__ as nothing for g++, and leave these.
#define __shared__ thread_local
#define __launch_bounds__(...)

#include <cuda_runtime.h>

#include <type_traits>
#include <utility>

#include "cuda_emulator/device/abi.h"
#include "cuda_emulator/device/arithmetic.h"
#include "cuda_emulator/device/threads.h"

namespace peertrain::emulator {

template <typename... Params>
BoundKernel Bind(void (*kernel)(Params...), std::type_identity_t<Params>... args) {
  static_assert((std::is_trivially_copyable_v<Params> && ...),
                "CUDA copies a kernel's arguments byte by byte, and has no reference to them");
  // Reading the arguments is no access of the kernel's.
  auto call = [=]() __attribute__((no_sanitize_thread)) { kernel(args...); };
  using Call = decltype(call);
  return {.address = reinterpret_cast<const void*>(kernel),
          .closure = new Call(call),
          .closure_bytes = sizeof(Call),
          .run = [](const void* closure) { (*static_cast<const Call*>(closure))(); },
          .destroy = [](void* closure) { delete static_cast<Call*>(closure); }};
}

template <typename... Params, typename... Args>
cudaError_t LaunchKernel(const cudaLaunchConfig_t* config, void (*kernel)(Params...),
                         Args&&... args) {
  return CudaEmulatorLaunch(config, Bind(kernel, std::forward<Args>(args)...));
}

}  // namespace peertrain::emulator

// NVIDIA's template forgets the arguments' types, which only nvcc's tables bring back.
#define cudaLaunchKernelEx ::peertrain::emulator::LaunchKernel

// NVIDIA's headers show this overload only to nvcc.
template <typename... Params>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, void (*kernel)(Params...)) {
  return cudaFuncGetAttributes(attributes, reinterpret_cast<const void*>(kernel));
}
