#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "absl/status/status.h"
#include "sim/scenario.h"
#include "sim/workload.h"

namespace peertrain::test {

// What one worker sees at a stop. A tensor that it has not fetched is empty.
struct Sight {
  JobStats stats;
  int64_t version = 0;
  Tensors pulled;
  Tensors read;
  Tensors averages;
};

// Stands in for the coordinator's barriers, and compares what workers bring to them. A stop has
// three meetings: all have looked, all have assigned, and all have looked again.
class Meetings {
 public:
  Meetings(const Scenario& scenario, Workload& workload)
      : scenario_(scenario), workload_(workload), sights_(scenario.layout.workers) {}

  absl::Status NoteBatch(const BegunBatch& batch);

  // The last to arrive gets the verdict. Rank 0 must have read all that it could not pull.
  absl::Status Arrive(int rank, Sight sight, const ShardPlan& plan);
  // How many all workers have come to.
  int64_t held() const { return arrivals_ / std::ssize(sights_); }

  // For the stop that is going on.
  const std::vector<Assignment>& assignments() const { return assignments_; }
  const std::vector<Stop>& stops() const { return stops_; }

 private:
  absl::Status OpenStop(const ShardPlan& plan);
  absl::Status CheckCounts(const Stop& stop) const;
  absl::Status CheckValues(const Stop& expected) const;

  const Scenario& scenario_;
  Workload& workload_;
  std::set<int64_t> begun_;
  int64_t nonfinite_ = 0;
  int64_t updates_ = 0;
  int64_t arrivals_ = 0;
  std::vector<Sight> sights_;
  std::vector<Stop> stops_;
  std::vector<Assignment> assignments_;
};

}  // namespace peertrain::test
