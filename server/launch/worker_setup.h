#pragma once

#include <string>

#include "launch/keeper.h"
#include "launch/plan.h"

namespace peertrain::server {

// The plan's command, and all variables but PEERTRAIN_RANK, which the keeper adds.
WorkerSetup SetUpWorkers(const Plan& plan, const std::string& coordinator,
                         const std::string& credentials_file);

// Whether the launcher decides this variable, whatever it was before.
bool LauncherSets(const std::string& name);

}  // namespace peertrain::server
