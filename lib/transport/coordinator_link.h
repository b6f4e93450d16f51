#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "protocol/membership.h"

namespace peertrain {

// A worker's connection to the coordinator. One thread makes the calls.
// Destroying it without Leave tells the others that this worker was lost.
class CoordinatorLink {
 public:
  // Called at most once, from the link's own thread and never after the link's destruction, when
  // the job fails elsewhere (Aborted, naming rank and cause) or the coordinator is lost
  // (Unavailable). Calls that wait return the same status.
  using OnFailure = std::function<void(const absl::Status&)>;

  virtual ~CoordinatorLink() = default;

  // Waits for all workers. InvalidArgument when they differ, with the same text for all of them;
  // DeadlineExceeded names the ranks that never came.
  virtual absl::StatusOr<Membership> Join(const Application& application,
                                          std::chrono::milliseconds timeout) = 0;

  // Every worker's bytes, by rank; so it is a barrier too.
  virtual absl::StatusOr<std::vector<std::string>> Gather(const std::string& bytes,
                                                          std::chrono::milliseconds timeout) = 0;

  // The last call. An error ends the job for the others, who are given its message.
  virtual void Leave(const absl::Status& outcome) = 0;
};

// Connects during Join, which waits for a coordinator that is not listening yet.
std::unique_ptr<CoordinatorLink> MakeGrpcCoordinatorLink(const std::string& address,
                                                         CoordinatorLink::OnFailure on_failure);

// For a job of one worker.
std::unique_ptr<CoordinatorLink> MakeSoloCoordinatorLink();

}  // namespace peertrain
