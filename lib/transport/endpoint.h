// Addresses as text, and what they resolve to.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace peertrain {

// Stands for all addresses of the coordinator's host, where that host cannot know by which of them
// the others reach it.
inline constexpr char kEveryAddress[] = "0.0.0.0";

struct Endpoint {
  // An IPv4 or IPv6 address, without brackets.
  std::string ip;
  int port = 0;

  bool is_ipv6() const { return ip.find(':') != std::string::npos; }
  bool loopback() const { return ip.starts_with("127.") || ip == "::1"; }
  bool everywhere() const { return ip == kEveryAddress; }
  // What a caller on the same host dials.
  Endpoint Dialable() const { return everywhere() ? Endpoint{"127.0.0.1", port} : *this; }
  std::string ToString() const;
};

// Puts an IPv6 address in brackets.
std::string JoinHostAndPort(const std::string& host, int port);
// Of host:port or [IPv6]:port; unset for any other form.
std::optional<std::string> HostOf(const std::string& host_and_port);
// 0 unless the text ends in a colon and a port.
int PortOf(const std::string& host_and_port);
bool IsIpAddress(const std::string& host);

// InvalidArgument unless it is host:port, and NotFound if the host has no address. IPv4 comes
// first. A name other than localhost that leads only to loopback, as Debian's 127.0.1.1 does, is
// this host's own, and gives kEveryAddress.
absl::StatusOr<Endpoint> Resolve(const std::string& host_and_port);

}  // namespace peertrain
