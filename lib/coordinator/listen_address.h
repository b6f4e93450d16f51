#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "transport/endpoint.h"

namespace peertrain::server {

// Resolves host:port. InvalidArgument unless the host is this one, and the port is 0 or can be
// bound.
absl::StatusOr<Endpoint> CheckListenAddress(const std::string& address);

}  // namespace peertrain::server
