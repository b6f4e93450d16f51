// What this process has used.
#pragma once

#include <cstdint>

namespace peertrain::trainer {

// Since the process was created, so with the loading of its libraries.
double ProcessSeconds();

double PeakResidentMegabytes();

int64_t HostMemoryBytes();

}  // namespace peertrain::trainer
