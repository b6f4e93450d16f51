#include "transport/endpoint.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "base/status.h"

namespace peertrain {

std::string Endpoint::host() const {
  return absl::StrCat(ip >> 24, ".", ip >> 16 & 255, ".", ip >> 8 & 255, ".", ip & 255);
}

std::string Endpoint::ToString() const { return absl::StrCat(host(), ":", port); }

int PortOf(const std::string& host_and_port) {
  const size_t colon = host_and_port.rfind(':');
  int port = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(host_and_port.substr(colon + 1), &port)) {
    return 0;
  }
  return port > 0 && port <= 65535 ? port : 0;
}

absl::StatusOr<Endpoint> Resolve(const std::string& host_and_port) {
  const size_t colon = host_and_port.find(':');
  if (colon == std::string::npos || colon != host_and_port.rfind(':')) {
    return BadInput("\"", absl::Utf8SafeCEscape(host_and_port),
                    "\" is not an address: write host:port, with a name or an IPv4 address");
  }
  const std::string host = host_and_port.substr(0, colon);
  const addrinfo wanted{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &wanted, &found); error != 0) {
    return absl::NotFoundError(absl::StrCat("cannot find an IPv4 address for ",
                                            absl::Utf8SafeCEscape(host), ": ",
                                            gai_strerror(error)));
  }
  const uint32_t ip = ntohl(reinterpret_cast<const sockaddr_in*>(found->ai_addr)->sin_addr.s_addr);
  freeaddrinfo(found);
  return Endpoint{ip, PortOf(host_and_port)};
}

absl::StatusOr<std::string> LocalHostTowards(const Endpoint& remote) {
  sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(remote.port), .sin_addr = {htonl(remote.ip)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  // Connecting a datagram socket only looks the route up.
  const int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const bool routed =
      probe >= 0 && connect(probe, generic, size) == 0 && getsockname(probe, generic, &size) == 0;
  const int error = errno;
  if (probe >= 0) close(probe);
  if (routed) return Endpoint{ntohl(address.sin_addr.s_addr)}.host();
  return absl::NotFoundError(
      absl::StrCat("cannot find a route to ", remote.host(), ": ", std::strerror(error)));
}

}  // namespace peertrain
