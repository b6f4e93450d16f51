#pragma once

#include "absl/status/statusor.h"
#include "launch/plan.h"

namespace peertrain::server {

// For --status: prints the job's table or, with --metrics, serves its metrics until it ends.
absl::StatusOr<int> RunStatus(const Plan& plan);

}  // namespace peertrain::server
