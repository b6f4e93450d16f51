#pragma once

#include "absl/status/statusor.h"
#include "launch/keeper.h"
#include "launch/plan.h"

namespace peertrain::server {

// Launch for --join: waits until the job has started, and adds the plan's workers to it.
absl::StatusOr<int> Join(Plan plan, Keeper& keeper, int signals);

}  // namespace peertrain::server
