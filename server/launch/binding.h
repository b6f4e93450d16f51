#pragma once

#include <vector>

namespace peertrain::server {

// Each rank's cores, when the workers' threads exactly fill `cores`; otherwise nothing, and the
// scheduler chooses. On a full machine, a worker's network thread that wakes on a peer's core
// stalls that peer's batch, and with it the update.
std::vector<std::vector<int>> ShareCores(const std::vector<int>& cores, int workers, int threads);

// Restricts this process. A refusal costs only speed, and is ignored.
void BindTo(const std::vector<int>& cores);

}  // namespace peertrain::server
