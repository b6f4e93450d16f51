#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "hosts/channel.h"
#include "hosts/child.h"
#include "launch/keeper.h"

namespace peertrain::server {

// The launcher's line to one host's agent.
struct Outpost {
  Host host;
  // ssh, or on this host the agent itself.
  Child process;
  Channel channel;
};

// A keeper whose workers are those of these agents. Its process takes their channels over, and goes
// on answering them while the launcher is suspended. The outposts must outlive it.
absl::StatusOr<std::unique_ptr<Keeper>> ForkFleet(const Plan& plan, std::vector<Outpost>& outposts);

}  // namespace peertrain::server
