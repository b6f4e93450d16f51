#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace peertrain::server {

// Whether workers with this Placement::gpus would take GPUs, or why WorkerDevice::Bind would refuse
// the list. Whether a GPU can be used is left to the worker that opens it.
//
// A child process asks the driver, which starts threads: the launcher must have none when it blocks
// its signals and forks the keeper.
absl::StatusOr<bool> WorkersWouldTakeGpus(const std::string& gpus);

}  // namespace peertrain::server
