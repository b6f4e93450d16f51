// Declares options to CLI11. It takes long to compile, so only the two parsers include this.
#pragma once

#include <CLI/CLI.hpp>
#include <optional>
#include <string>

#include "flags/job_flags.h"

namespace peertrain::server {

// Recent CLI11 would leave an optional unset for an empty argument, which must be refused.
inline CLI::Option* Declare(CLI::App& app, const char* names, const char* placeholder,
                            std::optional<std::string>& value, const char* help) {
  const auto take = [&value](const std::string& text) { value = text; };
  return app.add_option_function<std::string>(names, take, help)->type_name(placeholder);
}

inline void DeclareJobFlags(CLI::App& app, JobFlags& flags) {
  Declare(app, "--min-workers", "M", flags.min_workers,
          "The fewest workers that the job goes on with; by default 1");
  Declare(app, "--heartbeat", "SECONDS", flags.heartbeat,
          "After how much silence a worker is given up; by default 5");
  Declare(app, "--listen", "HOST[:PORT]", flags.listen,
          "Where workers reach the job; by default a free loopback port");
  Declare(app, "--credentials", "FILE", flags.credentials,
          "The job's secret; a new job makes the file if it is not there");
  Declare(app, "--interface", "NAME", flags.interface,
          "The network interface to use; by default the one that leads to the coordinator");
  Declare(app, "--port-range", "FIRST-LAST", flags.port_range, "The only ports to listen on");
  Declare(app, "--stall-warning", "SECONDS", flags.stall_warning,
          "After how long a wait for one worker to warn; by default 30");
  Declare(app, "--trace", "FILE", flags.trace, "Write every worker's timeline, for Perfetto");
  Declare(app, "--metrics", "[HOST:]PORT", flags.metrics,
          "Serve Prometheus metrics; by default on loopback");
  app.add_flag("--insecure", flags.insecure, "Do not encrypt the traffic between hosts");
}

}  // namespace peertrain::server
