#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "flags/job_flags.h"

namespace peertrain::server {

// The hidden argument with which the launcher starts itself as a worker of the self-check.
inline constexpr char kSelfCheckWorkerFlag[] = "--self-check-worker";

// What peertrain-launch was asked to do.
struct Plan {
  // For --help and --version: print this, and start nothing.
  std::string answer;

  int workers = 1;
  int threads = 1;
  // Whether nobody chose them.
  bool threads_by_default = false;
  // As Placement::gpus.
  std::string gpus;
  // By rank; empty when workers are not bound to cores.
  std::vector<std::vector<int>> cores;
  // What each worker runs. The first word is looked up in PATH. Empty for the joined job's own.
  std::vector<std::string> command;
  bool self_check = false;

  int max_restarts = 3;
  JobSettings job;
  // Whether to print how other launchers can join.
  bool says_address = false;
  // The coordinator of the running job to which the workers are added. Empty starts a job.
  std::string join;
};

// `words` leaves out the program's name. `own_path` is the launcher's file, beside which the
// trainer lies.
absl::StatusOr<Plan> MakePlan(const std::vector<std::string>& words, const std::string& own_path);

}  // namespace peertrain::server
