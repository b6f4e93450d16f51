#pragma once

#include <chrono>

#include "absl/status/statusor.h"
#include "peertrain/placement.h"

namespace peertrain {

inline constexpr std::chrono::seconds kDefaultJoinTimeout{60};

// Placement::FromEnvironment, which waits this long for rank 0 unless a variable says otherwise.
absl::StatusOr<Placement> ReadPlacement(std::chrono::milliseconds timeout);

}  // namespace peertrain
