#pragma once

#include "absl/status/statusor.h"
#include "launch/plan.h"

namespace peertrain::server {

// Runs the plan's job to its end, and returns the launcher's exit status. An error means that no
// worker was started, and is still to be printed.
//
// Takes over the process: it forks, changes the environment and blocks signals. Call it once,
// before there are threads. After a plan that joins, a thread may still be in gRPC.
absl::StatusOr<int> Launch(const Plan& plan);

}  // namespace peertrain::server
