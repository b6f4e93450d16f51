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
  // The address of this host on which a worker listens for its peers.
  std::string host = "127.0.0.1";
};

// For a caller of the coordinator that `placement` names. NotFound while the credentials' file does
// not exist, as before the server has started; InvalidArgument for any other fault.
absl::StatusOr<Access> AccessFor(const Placement& placement);

// Is the same for all who reach one coordinator with the same credentials, and gives nothing away.
std::string JobName(const Access& access, const std::string& coordinator);

}  // namespace peertrain
