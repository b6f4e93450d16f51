#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace peertrain::server {

struct ListenAddress {
  std::string host;
  int port = 0;
};

// Parses host:port. InvalidArgument unless the host is one IPv4 address of this host, and the port
// is 0 or can be bound.
absl::StatusOr<ListenAddress> CheckListenAddress(const std::string& address);

}  // namespace peertrain::server
