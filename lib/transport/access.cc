#include "transport/access.h"

#include <filesystem>
#include <fstream>

#include "base/status.h"
#include "transport/credentials.h"
#include "transport/endpoint.h"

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

  Access access{.credentials = *credentials, .heartbeat = placement.heartbeat};
  if (coordinator.loopback()) return access;
  access.tls = !placement.insecure;
  ASSIGN_OR_RETURN(access.host, LocalHostTowards(coordinator));
  return access;
}

std::string JobName(const Access& access, const std::string& coordinator) {
  constexpr int kDigits = 32;
  const absl::StatusOr<Endpoint> endpoint = Resolve(coordinator);
  std::string place = endpoint.ok() ? endpoint->ToString() : coordinator;
  if (endpoint.ok() && endpoint->loopback()) {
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
