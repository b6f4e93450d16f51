#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "coordinator/job.h"

namespace peertrain::server {

// Serves one Job over gRPC, on a thread of its own. Thread-safe.
// Destroying it cuts off the workers that are still there.
class CoordinatorServer {
 public:
  struct Options {
    int workers = 1;
    int min_workers = 1;
    // One of this host's. Port 0 takes any free one, within `ports`.
    std::string address = "127.0.0.1:0";
    // A file that is used if it exists, and is otherwise made and kept. Empty makes one where this
    // user's workers on this host look, until the server ends.
    std::string credentials;
    bool insecure = false;
    std::chrono::milliseconds heartbeat = kDefaultHeartbeat;
    // As in JobRules and Description.
    std::chrono::milliseconds patience = std::chrono::seconds(60);
    std::vector<std::string> command;
    std::string folder;
    std::vector<std::string> hosts;
    std::chrono::milliseconds stall_warning = kDefaultStallWarning;
    bool in_worker = false;
    PortRange ports;
    // Empty for no trace.
    std::string trace_file;
  };

  // As in Job.
  struct Standing {
    JobState state = JobState::kFounding;
    std::optional<Failure> failure;
    absl::Status outcome;
    std::set<int> last_members;
    uint32_t epoch = 0;
  };

  // InvalidArgument for a bad worker count, address or credentials' file, or a port that is in use.
  static absl::StatusOr<std::unique_ptr<CoordinatorServer>> Start(const Options& options);

  virtual ~CoordinatorServer() = default;

  // For PEERTRAIN_COORDINATOR and PEERTRAIN_CREDENTIALS.
  virtual const std::string& address() const = 0;
  virtual const std::string& credentials_file() const = 0;

  // Blocks until the job is over and its workers have been told, and returns its outcome.
  virtual absl::Status Wait() = 0;
  // The same, for no longer than this.
  virtual void WaitFor(std::chrono::milliseconds limit) = 0;

  // As in Job.
  virtual void ProcessEnded(int rank, std::optional<int> alive) = 0;
  virtual void Stop() = 0;
  virtual Standing standing() const = 0;
  virtual Description Describe() const = 0;
  virtual std::vector<std::string> TakeWarnings() = 0;
};

}  // namespace peertrain::server
