#pragma once

#include "absl/status/status.h"
#include "launch/plan.h"

namespace peertrain::server {

// On the host where the plan's own workers will run: puts its variables into this process's
// environment, refuses GPUs that are not there, and shares out the cores.
absl::Status FitToHost(Plan& plan);

}  // namespace peertrain::server
