#include "coordinator/listen_address.h"

#include <cerrno>
#include <cstring>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "transport/host_network.h"

namespace peertrain::server {

absl::StatusOr<Endpoint> CheckListenAddress(const std::string& address) {
  const std::string refusal = "cannot listen on " + absl::Utf8SafeCEscape(address) + ": ";
  if (!HostOf(address) || (PortOf(address) == 0 && !address.ends_with(":0"))) {
    return BadInput(refusal, "write host:port or [IPv6]:port, with a port from 0 to 65535");
  }
  absl::StatusOr<Endpoint> endpoint = Resolve(address);
  if (!endpoint.ok()) return BadInput(refusal, endpoint.status().message());
  const int error = IsOwnAddress(endpoint->ip) ? TryToBind(*endpoint) : EADDRNOTAVAIL;
  if (error == EADDRNOTAVAIL) {
    return BadInput(refusal, "it is not an address of this host, ", HostName(),
                    "; `hostname -I` lists those");
  }
  if (error != 0) {
    return BadInput(refusal, std::strerror(error), " on ", HostName(),
                    "; choose another port, or 0 for any free one");
  }
  return endpoint;
}

}  // namespace peertrain::server
