#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "sim/network.h"
#include "sim/scenario.h"
#include "sim/workload.h"

namespace peertrain::test {

struct Outcome {
  std::vector<Stop> stops;
  Traffic traffic;
  int64_t duplicates_dropped = 0;
};

// Runs the production Participants in one thread, over a Network. Fails with a worker's verdict if
// one halts. Fails with Internal on a deadlock, when the workload objects, or when one of these is
// broken:
//   - no batch number comes twice
//   - values hold still while a batch runs
//   - a payload's memory is unchanged from its sending to its arrival
//   - a worker stays within the memory that it would reserve on a GPU
//   - in a pause all workers see the same values, pulled or read, and then what was assigned
//   - at every stop each has counted all batches; but for kAsync, they have the same counts
absl::StatusOr<Outcome> Simulate(const Scenario& scenario, Workload& workload);

}  // namespace peertrain::test
