#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace peertrain::server {

// The hidden argument with which the launcher starts itself as a worker of the self-check.
inline constexpr char kSelfCheckWorkerFlag[] = "--self-check-worker";

// What peertrain-launch was asked to do.
struct Plan {
  // For --help and --version: print this, and start nothing.
  std::string answer;

  int workers = 1;
  int threads = 1;
  // As Placement::gpus.
  std::string gpus;
  // By rank; empty when workers are not bound to cores.
  std::vector<std::vector<int>> cores;
  // What each worker runs. The first word is looked up in PATH.
  std::vector<std::string> command;
  bool self_check = false;
};

// `arguments` leaves out the program's name. `own_path` is the launcher's file, beside which the
// trainer lies.
absl::StatusOr<Plan> MakePlan(const std::vector<std::string>& arguments,
                              const std::string& own_path);

}  // namespace peertrain::server
