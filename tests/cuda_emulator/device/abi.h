// What code compiled with prelude.h calls in the emulator's library.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace peertrain::emulator {

// Of the thread that is running. One kernel runs at a time in a process.
struct Place {
  uint3 thread;
  uint3 block;
  uint3 block_size;
  uint3 grid_size;
};

// A kernel bound to a copy of its arguments.
struct BoundKernel {
  const void* address;
  void* closure;
  size_t closure_bytes;
  void (*run)(const void* closure);
  void (*destroy)(void* closure);
};

enum class WarpCall { kSync, kShuffle, kBallot };
enum class Access { kRead, kWrite, kAtomic };

}  // namespace peertrain::emulator

extern "C" {

// Takes over the kernel's closure.
cudaError_t CudaEmulatorLaunch(const cudaLaunchConfig_t* config,
                               peertrain::emulator::BoundKernel kernel);

// `line` tells barriers apart.
void CudaEmulatorSyncThreads(int line);

// Waits for the lanes of `mask`. Returns the `value` of lane `source`, or the ballot of all values.
uint64_t CudaEmulatorMeetWarp(peertrain::emulator::WarpCall call, unsigned mask, uint64_t value,
                              int source);

// `code` is the instruction that is about to make the access, or that made the fault.
void CudaEmulatorCheckAccess(const void* address, size_t bytes, size_t alignment,
                             peertrain::emulator::Access access, const void* code);
void CudaEmulatorReport(const char* fault, const void* code);
}
