#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "flags/job_flags.h"
#include "hosts/host_list.h"

namespace peertrain::server {

// The hidden argument with which the launcher starts itself as a worker of the self-check.
inline constexpr char kSelfCheckWorkerFlag[] = "--self-check-worker";
// What --status is given for all of this user's jobs on this host.
inline constexpr char kJobsHere[] = "here";

// What peertrain-launch was asked to do.
struct Plan {
  // For --help and --version: print this, and start nothing.
  std::string answer;

  // For --status: the job's address, or kJobsHere. Only `job` counts beside it.
  std::string status;
  bool dry_run = false;

  int workers = 1;
  // The ranks that this process has a keeper start. They are not all where each host has a
  // launcher.
  int first_rank = 0;
  int own_workers = 1;
  int threads = 1;
  // Whether nobody chose them.
  bool threads_by_default = false;
  // As Placement::gpus.
  std::string gpus;
  bool binds = true;
  bool may_use_gpus = true;
  // From first_rank on; empty when workers are not bound to cores.
  std::vector<std::vector<int>> cores;
  // For the workers, on top of what they inherit.
  std::map<std::string, std::string> variables;
  // What each worker runs. The first word is looked up in PATH. Empty for the joined job's own.
  std::vector<std::string> command;
  // The trainer's, if that is the command.
  std::string config;
  bool self_check = false;

  int max_restarts = 3;
  JobSettings job;
  // Unset when nobody chose it.
  std::optional<std::chrono::milliseconds> join_timeout;
  // Whether to print how other launchers can join.
  bool says_address = false;
  // The coordinator, where that is another process.
  std::string join;

  // In the order of their ranks. Empty without --hosts.
  std::vector<Host> hosts;
  // Otherwise each of them runs a launcher of its own.
  bool over_ssh = false;
  std::vector<std::string> ssh;
  bool stage = false;
  std::vector<std::string> stage_files;
  std::string own_path;

  // Whether they come on top of a running job's.
  bool adds_workers() const { return !join.empty() && hosts.empty(); }
  bool starts(int rank) const { return rank >= first_rank && rank < first_rank + own_workers; }
  // Empty without --hosts.
  std::string HostOfRank(int rank) const;
};

std::chrono::milliseconds JoinTimeout(const Plan& plan);

// `words` leaves out the program's name. `own_path` is the launcher's file, beside which the
// trainer lies.
absl::StatusOr<Plan> MakePlan(const std::vector<std::string>& words, const std::string& own_path);

}  // namespace peertrain::server
