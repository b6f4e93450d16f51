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

  std::string workers;
  std::optional<std::string> threads;
  std::optional<std::string> gpus;
  std::optional<std::string> max_restarts;
  std::optional<std::string> join;
  bool no_bind = false;
  JobFlags job;
  // From the config or "--" on.
  std::vector<std::string> rest;
};

// `words` leaves out the program's name.
absl::StatusOr<Arguments> ParseArguments(const std::vector<std::string>& words);

}  // namespace peertrain::server
