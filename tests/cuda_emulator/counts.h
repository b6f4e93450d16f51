// What this process has asked of the emulator so far. Needs no CUDA header and no library.
#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <optional>

namespace peertrain::emulator {

// Calls count when they are made, not when their work runs. A captured call counts as no launch;
// a captured copy counts each time its graph is launched.
struct Counts {
  int64_t kernel_launches = 0;
  int64_t gemm_launches = 0;
  int64_t graph_launches = 0;
  int64_t graph_captures = 0;
  int64_t copies = 0;
  int64_t bytes_to_device = 0;
  int64_t bytes_to_host = 0;
  int64_t bytes_on_device = 0;
  // Calls that may block the host until the GPU has caught up, such as cudaFree and pageable
  // copies.
  int64_t host_syncs = 0;
  int64_t device_allocations = 0;
  int64_t pinned_allocations = 0;
  // Bit i is set once device i has a context. Devices are numbered as without CUDA_VISIBLE_DEVICES.
  uint64_t contexts = 0;
};

struct CountField {
  const char* name;
  int64_t Counts::*member;
};

inline constexpr CountField kCountFields[] = {
    {"kernel_launches", &Counts::kernel_launches},
    {"gemm_launches", &Counts::gemm_launches},
    {"graph_launches", &Counts::graph_launches},
    {"graph_captures", &Counts::graph_captures},
    {"copies", &Counts::copies},
    {"bytes_to_device", &Counts::bytes_to_device},
    {"bytes_to_host", &Counts::bytes_to_host},
    {"bytes_on_device", &Counts::bytes_on_device},
    {"host_syncs", &Counts::host_syncs},
    {"device_allocations", &Counts::device_allocations},
    {"pinned_allocations", &Counts::pinned_allocations},
};

// What happened between two readings.
inline Counts operator-(Counts after, const Counts& before) {
  for (const CountField& field : kCountFields) after.*field.member -= before.*field.member;
  after.contexts &= ~before.contexts;
  return after;
}

// Empty unless libcuda.so.1 is the emulator.
inline std::optional<Counts> ReadCounts() {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  void* const read = library != nullptr ? dlsym(library, "CudaEmulatorReadCounts") : nullptr;
  if (read == nullptr) return std::nullopt;
  Counts counts;
  reinterpret_cast<void (*)(Counts*)>(read)(&counts);
  return counts;
}

}  // namespace peertrain::emulator
