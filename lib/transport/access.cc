#include "transport/access.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "transport/credentials.h"
#include "transport/endpoint.h"
#include "transport/host_network.h"

namespace peertrain {

bool IsLoopback(const std::string& host_and_port) {
  const absl::StatusOr<Endpoint> endpoint = Resolve(host_and_port);
  return endpoint.ok() && endpoint->loopback();
}

absl::StatusOr<Access> AccessFor(const Placement& placement) {
  ASSIGN_OR_RETURN(const Endpoint coordinator, Resolve(placement.coordinator));
  std::string path = placement.credentials;
  if (path.empty()) {
    ASSIGN_OR_RETURN(path, DefaultCredentialsFile(coordinator.ToString()));
  }
  const absl::StatusOr<std::shared_ptr<const Credentials>> credentials = LoadCredentials(path);
  if (absl::IsNotFound(credentials.status()) && placement.credentials.empty()) {
    return absl::NotFoundError(absl::StrCat(
        "no coordinator at ", coordinator.ToString(),
        " has left credentials for this user on this host: start it, or name a copy of its file "
        "with --credentials or PEERTRAIN_CREDENTIALS"));
  }
  if (!credentials.ok()) return credentials.status();

  Access access{.credentials = *credentials,
                .tls = !coordinator.loopback() && !placement.insecure,
                .heartbeat = placement.heartbeat,
                .host = coordinator.ip == "::1" ? "::1" : "127.0.0.1",
                .ports = placement.ports,
                .coordinator_ip = coordinator.Dialable().ip};
  if (!placement.interface.empty()) {
    ASSIGN_OR_RETURN(access.host, AddressOfInterface(placement.interface, coordinator.is_ipv6()));
    if (coordinator.loopback() && !Endpoint{access.host}.loopback()) {
      return BadInput("the interface is ", absl::Utf8SafeCEscape(placement.interface),
                      ", but the coordinator is on loopback, at ", coordinator.ToString(),
                      ": leave out one of the two");
    }
  } else if (coordinator.everywhere()) {
    access.host = kEveryAddress;
  } else if (!coordinator.loopback()) {
    ASSIGN_OR_RETURN(access.host, LocalHostTowards(coordinator));
  }
  return access;
}

std::chrono::milliseconds CrowdAllowance(int connections) {
  constexpr int kFew = 3, kMostCounted = 100;
  return std::chrono::milliseconds(200) * std::clamp(connections - kFew, 0, kMostCounted);
}

std::string AddressToDial(const std::string& address, const Access& access) {
  if (HostOf(address) != kEveryAddress) return address;
  return JoinHostAndPort(access.coordinator_ip, PortOf(address));
}

std::string JobName(const Access& access, const std::string& coordinator) {
  constexpr int kDigits = 32;
  const absl::StatusOr<Endpoint> endpoint = Resolve(coordinator);
  std::string place = endpoint.ok() ? endpoint->ToString() : coordinator;
  if (endpoint.ok() && endpoint->Dialable().loopback()) {
    // Each host and container has a loopback of its own, and they may share a folder.
    std::string boot;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
    std::error_code ignored;
    absl::StrAppend(&place, " ", boot, " ",
                    std::filesystem::read_symlink("/proc/self/ns/net", ignored).string());
  }
  return Sign(*access.credentials, "name " + place).substr(0, kDigits);
}

}  // namespace peertrain
