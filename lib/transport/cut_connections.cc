#include "transport/cut_connections.h"

#include <dirent.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "absl/strings/numbers.h"

namespace peertrain {
namespace {

// -1 unless it is an Internet socket. gRPC uses IPv6 sockets for IPv4 too, where it can.
int PortBy(int (*get_name)(int, sockaddr*, socklen_t*), int descriptor) {
  sockaddr_storage name{};
  socklen_t size = sizeof name;
  if (get_name(descriptor, reinterpret_cast<sockaddr*>(&name), &size) != 0) return -1;
  if (name.ss_family == AF_INET) return ntohs(reinterpret_cast<sockaddr_in*>(&name)->sin_port);
  if (name.ss_family == AF_INET6) return ntohs(reinterpret_cast<sockaddr_in6*>(&name)->sin6_port);
  return -1;
}

PortPair PortsOf(int descriptor) {
  return {PortBy(getsockname, descriptor), PortBy(getpeername, descriptor)};
}

}  // namespace

void CutConnections(const std::set<PortPair>& connections) {
  DIR* const descriptors = connections.empty() ? nullptr : opendir("/proc/self/fd");
  if (descriptors == nullptr) return;
  while (const dirent* entry = readdir(descriptors)) {
    int descriptor = 0;
    if (!absl::SimpleAtoi(entry->d_name, &descriptor)) continue;
    if (!connections.contains(PortsOf(descriptor))) continue;
    // Its owner may close it at any time, and the number may then be another's.
    const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (copy < 0) continue;
    if (connections.contains(PortsOf(copy))) shutdown(copy, SHUT_RDWR);
    close(copy);
  }
  closedir(descriptors);
}

}  // namespace peertrain
