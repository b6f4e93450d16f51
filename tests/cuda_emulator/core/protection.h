// Keeps the host out of device memory, and explains the segmentation faults that follow.
//
// Where the CPU has protection keys, a device's memory opens only to the host thread that is doing
// its work. Elsewhere an allocation opens to all threads, from the work's first touch to its end.
#pragma once

#include "cuda_emulator/core/memory.h"

namespace peertrain::emulator {

void Protect(const Allocation& allocation);
bool IsOpen(const Allocation& allocation);

// The device whose work this thread is doing, or kHost.
int ActingDevice();

// While it lasts, this thread is the device. There is one at a time in a process.
class DeviceAccess {
 public:
  explicit DeviceAccess(int device);
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

}  // namespace peertrain::emulator
