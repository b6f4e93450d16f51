// The coordinator that rank 0 runs where there is no launcher. A process has at most one.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "peertrain/placement.h"

namespace peertrain {

// Listens on this host:port, and sets the placement's coordinator and credentials. `hosts` has each
// rank's, or is empty.
absl::Status StartServing(const std::string& address, const std::vector<std::string>& hosts,
                          Placement& placement);
// These files go when the coordinator does.
void RemoveAfterServing(std::vector<std::string> files);

// Has the job save and stop, since it cannot outlive this process. False if it serves none.
bool StopServedJob();
// Gives the other workers a moment to leave. It is also called when the process exits.
void EndServing();

}  // namespace peertrain
