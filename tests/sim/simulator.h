#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "peertrain/optimizer.h"
#include "protocol/node.h"
#include "support/toy_job.h"

namespace peertrain::test {

// Small, so that even the toy model is cut into many chunks and messages.
inline constexpr ChunkLimits kSimulatedLimits{.smallest = 8, .largest = 48};

struct Scenario {
  ToyJob job = ToyJob();
  // Rank, job and epoch are filled in.
  JobLayout layout;
  // Picks the order of everything; the same seed replays a run.
  uint64_t seed = 0;
  // The share of gradients and seals that arrive twice.
  double duplicates = 0;
  // Lets a test damage a message in flight, or drop it by returning false.
  std::function<bool(Message&)> tamper;
};

struct Outcome {
  // All tensors, one after the other.
  std::vector<float> values;
  JobStats stats;
  std::vector<int64_t> pause_versions;
  int64_t duplicates_sent = 0;
  int64_t duplicates_dropped = 0;
  int64_t credits_sent = 0;
};

// Runs the production Nodes in one thread, over a network that delays and reorders every message.
// Fails on a deadlock, or when one of these is broken:
//   - values hold still while a batch runs
//   - a payload's memory is unchanged from its sending to its arrival
//   - owners and pushers stay within their buffers
//   - at every pause all workers have the same values and counts
absl::StatusOr<Outcome> Simulate(const Scenario& scenario);

}  // namespace peertrain::test
