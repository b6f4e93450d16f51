// What this host's kernel knows of its addresses, routes and ports.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "peertrain/placement.h"
#include "transport/endpoint.h"

struct sockaddr;

namespace peertrain {

std::string HostName();
std::string IpOf(const sockaddr& address);

// The address from which this host would call `remote`. Sends nothing. NotFound without a route.
absl::StatusOr<std::string> LocalHostTowards(const Endpoint& remote);
// An address of the first of these comma-separated interfaces that has one. InvalidArgument lists
// those that there are.
absl::StatusOr<std::string> AddressOfInterface(const std::string& names, bool prefer_ipv6 = false);
// Those by which other hosts may reach this one: not loopback's, nor a container bridge's.
std::vector<std::string> OutwardAddresses();
bool IsOwnAddress(const std::string& ip);

// These two give an errno, or 0. gRPC would only log it, in a form meant for debugging.
int TryToBind(const Endpoint& endpoint);
int TryToConnect(const Endpoint& endpoint, std::chrono::milliseconds limit);

// Calls listen(port) for free ports of the range until it returns true; without a range, for 0.
absl::Status ListenWithin(const std::string& ip, const PortRange& ports,
                          const std::function<bool(int port)>& listen);

}  // namespace peertrain
