#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "flags/job_flags.h"

namespace peertrain::server {

// The launcher's command line, as it was typed.
struct Arguments {
  // For --help and --version.
  std::string answer;

  std::optional<std::string> status;
  bool dry_run = false;

  std::optional<std::string> workers;
  std::optional<std::string> threads;
  std::optional<std::string> gpus;
  std::optional<std::string> max_restarts;
  std::optional<std::string> join;
  std::optional<std::string> join_timeout;
  std::optional<std::string> hosts;
  std::optional<std::string> hostfile;
  std::optional<std::string> coordinator;
  std::optional<std::string> ssh;
  bool stage = false;
  std::vector<std::string> stage_files;
  std::vector<std::string> variables;
  bool no_bind = false;
  JobFlags job;
  // From the config or "--" on.
  std::vector<std::string> rest;
};

// `words` leaves out the program's name.
absl::StatusOr<Arguments> ParseArguments(std::vector<std::string> words);

}  // namespace peertrain::server
