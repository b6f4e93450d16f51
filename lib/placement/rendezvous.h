// How workers that no launcher has started find their coordinator, which rank 0 runs.
#pragma once

#include <chrono>
#include <optional>

#include "absl/status/status.h"
#include "peertrain/placement.h"
#include "placement/scheduler.h"

namespace peertrain {

// They meet at the placement's coordinator. If it has none, which takes a scheduler, rank 0 picks a
// free port and writes it into a folder that all hosts share.
//
// Sets the placement's coordinator, credentials and arrival.
absl::Status Meet(const std::optional<Scheduled>& scheduled, Placement& placement,
                  std::chrono::milliseconds timeout);

}  // namespace peertrain
