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
  dim3 block_size;
  dim3 grid_size;
};

// A kernel bound to a copy of its arguments.
struct BoundKernel {
  const void* address;
  void* closure;
  size_t argument_bytes;
  void (*run)(const void* closure);
  void (*destroy)(void* closure);
};

enum class WarpCall { kSync, kShuffle, kBallot };

}  // namespace peertrain::emulator

extern "C" {

extern peertrain::emulator::Place cuda_emulator_place;

// Takes over the kernel's closure.
cudaError_t CudaEmulatorLaunch(const cudaLaunchConfig_t* config,
                               peertrain::emulator::BoundKernel kernel);

// `line` tells barriers apart.
void CudaEmulatorSyncThreads(int line);

// Waits for the lanes of `mask`. Returns the `value` of lane `source`, or the ballot of all values.
uint64_t CudaEmulatorMeetWarp(peertrain::emulator::WarpCall call, unsigned mask, uint64_t value,
                              int source);
}
