#pragma once

#include "coordinator/coordinator_server.h"
#include "launch/keeper.h"
#include "launch/plan.h"

namespace peertrain::server {

// Watches started workers until they are done, one fails or a signal comes from the signalfd
// `signals`; then stops what is left and reports. Returns the launcher's exit status.
int Supervise(const Plan& plan, Keeper& keeper, CoordinatorServer& coordinator, int signals);

}  // namespace peertrain::server
