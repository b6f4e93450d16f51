#include "transport/host_network.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>
#include <random>
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace peertrain {
namespace {

struct InterfaceAddress {
  std::string name;
  Endpoint endpoint;
};

// IPv4 first. A link-local address is left out, since it means nothing without its interface.
std::vector<InterfaceAddress> ListInterfaces() {
  std::vector<InterfaceAddress> all;
  ifaddrs* found = nullptr;
  if (getifaddrs(&found) != 0) return all;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* each = found; each != nullptr; each = each->ifa_next) {
      if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != family) continue;
      const std::string ip = IpOf(*each->ifa_addr);
      if ((each->ifa_flags & IFF_UP) != 0 && !ip.starts_with("fe80:")) {
        all.push_back({each->ifa_name, {ip}});
      }
    }
  }
  freeifaddrs(found);
  return all;
}

bool IsContainerBridge(const std::string& name) {
  constexpr const char* kPrefixes[] = {"docker", "br-", "virbr", "lxcbr", "lxdbr", "podman", "cni"};
  return std::ranges::any_of(kPrefixes, [&](const char* each) { return name.starts_with(each); });
}

// Calls use(socket, address), which sets errno when it returns false. Returns that errno, or 0.
template <typename Use>
int WithSocket(const Endpoint& endpoint, int type, Use use) {
  const addrinfo wanted{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = type};
  addrinfo* address = nullptr;
  const std::string port = std::to_string(endpoint.port);
  if (getaddrinfo(endpoint.ip.c_str(), port.c_str(), &wanted, &address) != 0) return EINVAL;
  const int probe = socket(address->ai_family, type | SOCK_CLOEXEC, 0);
  const int error = probe >= 0 && use(probe, *address) ? 0 : errno;
  if (probe >= 0) close(probe);
  freeaddrinfo(address);
  return error;
}

}  // namespace

std::string HostName() {
  char name[HOST_NAME_MAX + 1] = {};
  return gethostname(name, HOST_NAME_MAX) == 0 ? name : "localhost";
}

std::string IpOf(const sockaddr& address) {
  char text[NI_MAXHOST] = {};
  const socklen_t size = address.sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  getnameinfo(&address, size, text, sizeof text, nullptr, 0, NI_NUMERICHOST);
  return text;
}

absl::StatusOr<std::string> LocalHostTowards(const Endpoint& remote) {
  sockaddr_storage own{};
  auto* const generic = reinterpret_cast<sockaddr*>(&own);
  // Connecting a datagram socket only looks the route up.
  const int error = WithSocket(remote, SOCK_DGRAM, [&](int probe, const addrinfo& to) {
    socklen_t size = sizeof own;
    return connect(probe, to.ai_addr, to.ai_addrlen) == 0 &&
           getsockname(probe, generic, &size) == 0;
  });
  if (error == 0) return IpOf(*generic);
  return absl::NotFoundError(
      absl::StrCat("cannot find a route to ", remote.ip, ": ", std::strerror(error)));
}

absl::StatusOr<std::string> AddressOfInterface(const std::string& names, bool prefer_ipv6) {
  std::vector<InterfaceAddress> all = ListInterfaces();
  std::stable_partition(all.begin(), all.end(), [&](const InterfaceAddress& each) {
    return each.endpoint.is_ipv6() == prefer_ipv6;
  });
  for (const absl::string_view name : absl::StrSplit(names, ',')) {
    const auto found = std::ranges::find(all, std::string(name), &InterfaceAddress::name);
    if (found != all.end()) return found->endpoint.ip;
  }
  std::set<std::string> known;
  for (const InterfaceAddress& each : all) known.insert(each.name);
  return BadInput("the host ", HostName(), " has no interface \"", absl::Utf8SafeCEscape(names),
                  "\" with an address: give --interface or PEERTRAIN_INTERFACE one of ",
                  absl::StrJoin(known, ", "));
}

std::vector<std::string> OutwardAddresses() {
  std::vector<std::string> ips;
  for (const auto& [name, endpoint] : ListInterfaces()) {
    if (!endpoint.loopback() && !IsContainerBridge(name)) ips.push_back(endpoint.ip);
  }
  return ips;
}

bool IsOwnAddress(const std::string& ip) {
  const Endpoint endpoint{ip};
  return endpoint.loopback() || endpoint.everywhere() ||
         std::ranges::any_of(ListInterfaces(),
                             [&](const InterfaceAddress& each) { return each.endpoint.ip == ip; });
}

int TryToBind(const Endpoint& endpoint) {
  return WithSocket(endpoint, SOCK_STREAM, [](int probe, const addrinfo& at) {
    const int on = 1;
    setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    return bind(probe, at.ai_addr, at.ai_addrlen) == 0;
  });
}

int TryToConnect(const Endpoint& endpoint, std::chrono::milliseconds limit) {
  const int error =
      WithSocket(endpoint.Dialable(), SOCK_STREAM, [&](int probe, const addrinfo& to) {
        const timeval time{.tv_sec = limit.count() / 1000, .tv_usec = limit.count() % 1000 * 1000};
        setsockopt(probe, SOL_SOCKET, SO_SNDTIMEO, &time, sizeof time);
        return connect(probe, to.ai_addr, to.ai_addrlen) == 0;
      });
  return error == EINPROGRESS ? ETIMEDOUT : error;
}

absl::Status ListenWithin(const std::string& ip, const PortRange& ports,
                          const std::function<bool(int)>& listen) {
  if (ports.first == 0) {
    if (listen(0)) return absl::OkStatus();
    return absl::UnavailableError(absl::StrCat("cannot listen on a free port of ", ip));
  }
  // Workers that start together would otherwise all race for the same one.
  const int count = ports.last - ports.first + 1;
  const int start = static_cast<int>(std::random_device()() % count);
  int error = EADDRINUSE;
  for (int step = 0; step < count; ++step) {
    const int port = ports.first + (start + step) % count;
    const int refusal = TryToBind({ip, port});
    if (refusal == 0 && listen(port)) return absl::OkStatus();
    if (refusal != 0) error = refusal;
  }
  return BadInput("the host ", HostName(), " cannot listen on ", ip, " at any port from ",
                  ports.first, " to ", ports.last, ": ", std::strerror(error),
                  "; the range needs a port for each of the host's workers, and the coordinator");
}

}  // namespace peertrain
