// How workers that no launcher has started find their coordinator, which rank 0 runs.
#pragma once

#include <chrono>

#include "absl/status/status.h"
#include "peertrain/placement.h"
#include "placement/scheduler.h"

namespace peertrain {

// Both set the placement's coordinator, credentials and arrival.

// At the coordinator's address that the placement has.
absl::Status MeetAtAddress(Placement& placement, std::chrono::milliseconds timeout);

// At a free port, which rank 0 writes with a new secret into a folder that all hosts share.
absl::Status MeetThroughFolder(const Scheduled& scheduled, Placement& placement,
                               std::chrono::milliseconds timeout);

}  // namespace peertrain
