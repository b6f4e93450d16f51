#include "coordinator/listen_address.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "base/status.h"

namespace peertrain::server {
namespace {

// The errno of binding the address, or 0. gRPC would only log it, in a form meant for debugging.
int TryToBind(const sockaddr_in& address) {
  const int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (probe < 0) return errno;
  const int on = 1;
  setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const bool bound = bind(probe, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  const int error = bound ? 0 : errno;
  close(probe);
  return error;
}

}  // namespace

absl::StatusOr<ListenAddress> CheckListenAddress(const std::string& address) {
  const std::string refusal = "cannot listen on " + absl::Utf8SafeCEscape(address) + ": ";
  const size_t colon = address.rfind(':');
  ListenAddress parsed{.host = address.substr(0, colon)};
  if (colon == std::string::npos || !absl::SimpleAtoi(address.substr(colon + 1), &parsed.port) ||
      parsed.port < 0 || parsed.port > 65535) {
    return BadInput(refusal, "write host:port, with a port from 0 to 65535");
  }
  sockaddr_in socket_address{.sin_family = AF_INET, .sin_port = htons(parsed.port)};
  if (inet_pton(AF_INET, parsed.host.c_str(), &socket_address.sin_addr) != 1) {
    return BadInput(refusal, "write the host as an IPv4 address, such as 127.0.0.1");
  }
  const uint32_t host = ntohl(socket_address.sin_addr.s_addr);
  if (host == INADDR_ANY || host == INADDR_BROADCAST || IN_MULTICAST(host)) {
    return BadInput(refusal,
                    "workers need an address that they can dial, so name one of this host's, as "
                    "`hostname -I` lists them");
  }
  const int error = TryToBind(socket_address);
  if (error == EADDRNOTAVAIL) {
    return BadInput(refusal, "it is not an address of this host; `hostname -I` lists those");
  }
  if (error != 0) {
    return BadInput(refusal, std::strerror(error), "; choose another port, or 0 for any free one");
  }
  return parsed;
}

}  // namespace peertrain::server
