#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "launch/plan.h"

namespace peertrain::server {

// What the plan would do, for --dry-run. It connects to nothing, and shows no variable's value.
absl::StatusOr<std::string> DescribePlan(const Plan& plan);

}  // namespace peertrain::server
