#pragma once

#include "launch/job_view.h"
#include "launch/keeper.h"
#include "launch/plan.h"

namespace peertrain::server {

// Watches and replaces started workers until the job ends or a signal comes from the signalfd
// `signals`; then stops what is left and reports. Returns the launcher's exit status.
int Supervise(const Plan& plan, Keeper& keeper, JobView& job, int signals);

}  // namespace peertrain::server
