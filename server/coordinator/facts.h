#pragma once

#include <vector>

#include "absl/status/status.h"
#include "protocol/membership.h"

namespace peertrain::server {

// InvalidArgument unless all workers state the same facts. The message sets rank 0 beside the first
// rank that differs from it, and names each fact and both values. `applications` is by rank.
absl::Status CompareFacts(const std::vector<Application>& applications);

}  // namespace peertrain::server
