// How a command that runs on several workers hands itself to peertrain-launch.
#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "peertrain/placement.h"

namespace peertrain::trainer {

struct LaunchRequest {
  // 0 when not given.
  int workers = 0;
  int threads = 0;
  // As Placement::gpus.
  std::string gpus;
};

// The flags that only the launcher takes.
void AddLauncherFlags(CLI::App& command);

// This worker's place in the job. Where workers have yet to be started, the process becomes the
// launcher instead, which runs `arguments` on each. `command` has had AddLauncherFlags.
absl::StatusOr<Placement> PlaceOrLaunch(const CLI::App& command, const LaunchRequest& request,
                                        const std::vector<std::string>& arguments);

}  // namespace peertrain::trainer
