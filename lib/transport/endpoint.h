#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace peertrain {

// An IPv4 address and a port, in this host's byte order.
struct Endpoint {
  uint32_t ip = 0;
  int port = 0;

  bool loopback() const { return ip >> 24 == 127; }
  std::string host() const;
  std::string ToString() const;
};

// 0 unless the text ends in a colon and a port.
int PortOf(const std::string& host_and_port);

// InvalidArgument unless it is host:port, and NotFound if the host has no IPv4 address.
absl::StatusOr<Endpoint> Resolve(const std::string& host_and_port);

// The address from which this host would call `remote`. Sends nothing. NotFound without a route.
absl::StatusOr<std::string> LocalHostTowards(const Endpoint& remote);

}  // namespace peertrain
