#pragma once

#include <memory>
#include <optional>
#include <string>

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
    // A loopback address. Port 0 takes any free one.
    std::string address = "127.0.0.1:0";
  };

  // InvalidArgument for a bad worker count, an address beyond loopback, or a port that is in use.
  static absl::StatusOr<std::unique_ptr<CoordinatorServer>> Start(const Options& options);

  virtual ~CoordinatorServer() = default;

  // host:port, for PEERTRAIN_COORDINATOR.
  virtual const std::string& address() const = 0;

  // Blocks until the job is over and its workers have been told, and returns its outcome.
  virtual absl::Status Wait() = 0;

  // As in Job.
  virtual void ProcessEnded(int rank) = 0;
  virtual std::optional<Failure> failure() const = 0;
};

}  // namespace peertrain::server
