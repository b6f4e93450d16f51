#pragma once

#include "absl/status/statusor.h"
#include "launch/keeper.h"
#include "launch/plan.h"

namespace peertrain::server {

// Launch where another process is the coordinator. Workers of --join wait until the job has
// started.
absl::StatusOr<int> Join(Plan plan, Keeper& keeper, int signals);

}  // namespace peertrain::server
