#pragma once

#include <chrono>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/coordinator_link.h"

namespace peertrain {

// Calls that all workers make together, through the coordinator. Each has a name, `call`, such as
// "Sum of 3 values"; if the workers' names differ, all of them get InvalidArgument with both, or
// Aborted if only some of them are in a pause.
class Collectives {
 public:
  // The most that one message to the coordinator carries.
  static constexpr size_t kSliceBytes = 4 << 20;

  Collectives(CoordinatorLink& link, int rank, int workers, std::chrono::milliseconds timeout);

  absl::StatusOr<std::vector<std::string>> Gather(const std::string& call, std::string_view bytes);
  absl::Status Sum(const std::string& call, std::span<double> values);
  absl::Status Broadcast(const std::string& call, std::span<std::byte> bytes, int root);
  // Gives every worker the lowest rank's error, if any has one.
  absl::Status Agree(const std::string& call, const absl::Status& own);

  // The first error of the link itself, after which the epoch cannot go on.
  absl::Status failure() const { return failure_; }

 private:
  // One round of the coordinator's.
  absl::StatusOr<std::vector<std::string>> GatherOnce(const std::string& call,
                                                      const std::string& bytes);

  CoordinatorLink& link_;
  const int rank_;
  // What each worker may put into a round to which all contribute.
  const size_t share_bytes_;
  const std::chrono::milliseconds timeout_;
  absl::Status failure_;
};

}  // namespace peertrain
