#pragma once

#include <string>

#include "protocol/membership.h"

namespace peertrain::server {

// For a terminal: the job's progress, and a line for each worker.
std::string StatusTable(const std::string& address, const Description& job);

// The most advanced of the members' views of the job.
JobStats ProgressOf(const Description& job);
// Zero for a member that has been silent for too long for its last figure to hold.
double SpeedOf(const MemberStatus& member, double Pulse::*speed);

}  // namespace peertrain::server
