// Runs a kernel's threads, one at a time. A thread runs until it ends or waits for others, so lanes
// are never in lockstep. The order of blocks and threads changes from one launch to the next.
#pragma once

#include <string>

#include "cuda_emulator/device/abi.h"

namespace peertrain::emulator {

inline constexpr int kWarpLanes = 32;
inline constexpr int kMostBlockThreads = 1024;

void RunGrid(const BoundKernel& kernel, dim3 blocks, dim3 threads);

// A line for a fault's report. Empty unless the calling host thread is running a kernel.
std::string DescribeRunningThread();

}  // namespace peertrain::emulator
