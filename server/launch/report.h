#pragma once

#include <vector>

#include "launch/console.h"
#include "launch/crew.h"
#include "launch/error_filter.h"
#include "launch/plan.h"

namespace peertrain::server {

// How things stood before the launcher stopped what was left. What followed is no evidence.
struct Ending {
  Standing standing;
  // As from Crew.
  std::vector<Exit> exits;
  std::vector<Exit> untold;
  // The errno with which the workers could not be started.
  int start_error = 0;
  std::string start_host;
  bool keeper_killed = false;
  // The one that stopped the launcher.
  int signal = 0;
  // Whether that was followed by a save or a handover, and not cut short.
  bool wound_down = false;
};

// Shows the errors that are worth it, and the launcher's last word. Returns its exit status.
int Report(const Plan& plan, Ending ending, ErrorFilter& errors, Console& console);

}  // namespace peertrain::server
