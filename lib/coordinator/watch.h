// What the members' pulses show: each one's doings, and who holds the job up.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "coordinator/roster.h"

namespace peertrain::server {

// By rank. A wait for one of the coordinator's rounds is added, and one that is old news dropped.
std::vector<MemberStatus> StatusOfMembers(const Roster& roster, std::chrono::milliseconds now);

struct Stall {
  // The rank of one that waits.
  int waiter = 0;
  std::string text;
};
// Set when one member has waited for this long, and another has been silent all the while.
std::optional<Stall> FindStall(const std::vector<MemberStatus>& members, double seconds);

}  // namespace peertrain::server
