#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "coordinator/coordinator_server.h"
#include "peertrain/worker.h"
#include "support/test.h"

namespace peertrain::test {

inline constexpr auto kOutOfTurn = absl::StatusCode::kFailedPrecondition;

// Runs a job with a thread for each worker, over real gRPC; returns their statuses by rank.
// Catch2's assertions must stay out of `worker`.
inline std::vector<absl::Status> RunWorkers(int workers, const JobOptions& options,
                                            const std::function<absl::Status(JobOptions)>& worker) {
  const auto coordinator = Unwrap(server::CoordinatorServer::Start({.workers = workers}));
  std::vector<absl::Status> statuses(workers);
  std::vector<std::thread> threads;
  for (int rank = 0; rank < workers; ++rank) {
    JobOptions own = options;
    // From three workers on, some pairs share memory and some do not.
    own.placement = {.coordinator = coordinator->address(),
                     .rank = rank,
                     .workers = workers,
                     .shared_memory = rank != 2};
    threads.emplace_back([&, rank, own] { statuses[rank] = worker(own); });
  }
  for (std::thread& thread : threads) thread.join();
  return statuses;
}

}  // namespace peertrain::test
