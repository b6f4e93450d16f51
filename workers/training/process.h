// What this process has used.
#pragma once

#include <cstdint>

namespace peertrain::trainer {

// Since the process was created, so with the loading of its libraries.
double ProcessSeconds();

double PeakResidentMegabytes();
int64_t ResidentBytes();

// To the system. The allocator keeps it otherwise, for sizes that may never be asked for again.
void ReturnFreedMemory();

int64_t HostMemoryBytes();
// What the system and this process's cgroups could still give it, counting caches as free.
int64_t FreeHostBytes();
// All that are online, also those that this process may not use.
int HostCores();

}  // namespace peertrain::trainer
