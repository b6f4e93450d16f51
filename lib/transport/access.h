// Who may call a job's servers, and how its connections are protected.
#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "peertrain/placement.h"

namespace peertrain {

// A job's secret, and what mutual TLS needs.
struct Credentials;

// How one process makes and takes a job's connections.
struct Access {
  std::shared_ptr<const Credentials> credentials;
  bool tls = false;
  // A connection that stays silent this long, though it is pinged, is closed.
  std::chrono::milliseconds heartbeat = kDefaultHeartbeat;
  // Where on this host a worker listens for its peers.
  std::string host = "127.0.0.1";
  PortRange ports;
  // How this host reaches the coordinator's, and so a peer that listens there on kEveryAddress.
  std::string coordinator_ip = "127.0.0.1";
  // How many such connections each worker has. The more, the more seldom each is pinged.
  int connections = 1;
};

// How much longer connecting may take when each worker makes this many connections at once.
std::chrono::milliseconds CrowdAllowance(int connections);

// A new secret, key and certificate.
absl::StatusOr<std::shared_ptr<const Credentials>> MakeCredentials();

// NotFound if there is no such file. InvalidArgument if it is malformed, if its group can write it,
// or if others can read or write it.
absl::StatusOr<std::shared_ptr<const Credentials>> LoadCredentials(const std::string& path);

// Makes or replaces the file in one step, for its owner alone.
absl::Status SaveCredentials(const Credentials& credentials, const std::string& path);

// This user's folder for secrets on this host. Makes it, and refuses one that others can open.
absl::StatusOr<std::string> PrivateFolder();

// Where in it the coordinator at this host:port, with its real port, leaves its credentials. One
// that was killed leaves its file behind until the next replaces it, so read it anew for each
// attempt.
absl::StatusOr<std::string> DefaultCredentialsFile(const std::string& coordinator);

// False too for a name that does not resolve.
bool IsLoopback(const std::string& host_and_port);

// For a caller of the coordinator that `placement` names. NotFound while the credentials' file does
// not exist, as before the server has started, or while the coordinator's host has no address or no
// route; InvalidArgument for any other fault.
absl::StatusOr<Access> AccessFor(const Placement& placement);

// Where this host reaches the peer that has given this address.
std::string AddressToDial(const std::string& address, const Access& access);

// Is the same for all who reach one coordinator with the same credentials, and gives nothing away.
std::string JobName(const Access& access, const std::string& coordinator);

}  // namespace peertrain
