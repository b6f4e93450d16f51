#pragma once

#include "absl/status/status.h"
#include "launch/arguments.h"
#include "launch/plan.h"

namespace peertrain::server {

// The plan's workers, its hosts and how they are reached.
absl::Status PlanHosts(const Arguments& arguments, Plan& plan);
// Those of --env and, for ssh, those that workers would have inherited of the launcher's settings.
absl::Status PlanVariables(const Arguments& arguments, Plan& plan);
// For --coordinator, once the job's settings are read: makes this the first host's launcher, or
// another's.
absl::Status PlanOwnPart(const std::string& address, Plan& plan);

}  // namespace peertrain::server
