#pragma once

#include <dlfcn.h>

namespace peertrain::gpu_check {

inline constexpr int kNoSuchFunction = -1;

// Calls a function of NVIDIA's driver or of NVML, and returns its status, which is 0 for success.
// The arguments must have exactly the types of its parameters.
template <typename... Args>
int Call(void* library, const char* function, Args... args) {
  auto* address = reinterpret_cast<int (*)(Args...)>(dlsym(library, function));
  return address != nullptr ? address(args...) : kNoSuchFunction;
}

}  // namespace peertrain::gpu_check
