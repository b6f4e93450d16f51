#include "transport/endpoint.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "transport/host_network.h"

namespace peertrain {

std::string Endpoint::ToString() const { return JoinHostAndPort(ip, port); }

std::string JoinHostAndPort(const std::string& host, int port) {
  const bool brackets = host.find(':') != std::string::npos;
  return absl::StrCat(brackets ? "[" : "", host, brackets ? "]:" : ":", port);
}

std::optional<std::string> HostOf(const std::string& host_and_port) {
  const size_t colon = host_and_port.rfind(':');
  if (colon == std::string::npos || colon == 0) return std::nullopt;
  const std::string host = host_and_port.substr(0, colon);
  if (host.size() > 2 && host.starts_with('[') && host.ends_with(']')) {
    return host.substr(1, host.size() - 2);
  }
  return host.find_first_of(":[]") == std::string::npos ? std::optional(host) : std::nullopt;
}

int PortOf(const std::string& host_and_port) {
  const size_t colon = host_and_port.rfind(':');
  int port = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(host_and_port.substr(colon + 1), &port)) {
    return 0;
  }
  return port > 0 && port <= 65535 ? port : 0;
}

bool IsIpAddress(const std::string& host) {
  in6_addr parsed{};
  return inet_pton(AF_INET, host.c_str(), &parsed) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &parsed) == 1;
}

absl::StatusOr<Endpoint> Resolve(const std::string& host_and_port) {
  const std::optional<std::string> host = HostOf(host_and_port);
  if (!host) {
    return BadInput("\"", absl::Utf8SafeCEscape(host_and_port),
                    "\" is not an address: write host:port, or [IPv6]:port");
  }
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host->c_str(), nullptr, &wanted, &found); error != 0) {
    return absl::NotFoundError(absl::StrCat(
        "cannot find an address for ", absl::Utf8SafeCEscape(*host), ": ", gai_strerror(error)));
  }
  std::vector<Endpoint> all;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    all.push_back({IpOf(*each->ai_addr), PortOf(host_and_port)});
  }
  freeaddrinfo(found);
  Endpoint best = std::ranges::min(
      all, {}, [](const Endpoint& each) { return std::pair(each.loopback(), each.is_ipv6()); });
  const bool means_loopback = IsIpAddress(*host) || host->find("localhost") != std::string::npos;
  if (best.ip == "::" || (best.loopback() && !means_loopback)) best.ip = kEveryAddress;
  return best;
}

}  // namespace peertrain
