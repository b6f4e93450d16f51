#pragma once

#include <set>
#include <utility>

namespace peertrain {

// A TCP connection's port here, and its port at the other end.
using PortPair = std::pair<int, int>;

// Shuts down those of this process's connections, and leaves them to their owner to close. gRPC
// cannot end a call while a write is stuck in a full socket, and does not say which socket that is.
void CutConnections(const std::set<PortPair>& connections);

}  // namespace peertrain
