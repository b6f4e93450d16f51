#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "peertrain/export.h"

namespace peertrain {

// Beyond these, a number is taken for a typing mistake.
inline constexpr int kMaxWorkers = 4096;
inline constexpr int kMaxThreads = 4096;

// Where this process stands in its job.
struct PEERTRAIN_EXPORT Placement {
  // host:port. Empty for a job of one worker, which needs no network.
  std::string coordinator;
  int rank = 0;
  int workers = 1;
  // How many threads this worker should compute on; the same on every worker.
  int threads = 1;
  // Whether tensors may reach workers on this host through shared memory instead of the socket.
  bool shared_memory = true;
  // Its place among the workers of its host, which picks its GPU.
  int local_rank = 0;
  int local_workers = 1;
  // The GPUs that those workers take in turn: ids or UUIDs such as "0,2,5", or "2+" for those from
  // 2 on, or "all", or "none" for the CPU. Empty means all that there are, if any. Ids count among
  // the GPUs that CUDA_VISIBLE_DEVICES leaves.
  std::string gpus;

  // Reads PEERTRAIN_COORDINATOR, PEERTRAIN_RANK, PEERTRAIN_WORKERS, PEERTRAIN_THREADS and
  // PEERTRAIN_GPUS, which peertrain-launch sets, PEERTRAIN_LOCAL_RANK and PEERTRAIN_LOCAL_WORKERS
  // (by default the rank and the workers), and PEERTRAIN_SHARED_MEMORY (0 or 1). With none of them,
  // the process is a job of its own. Threads default to an equal share of UsableCores().
  // InvalidArgument names a variable that is malformed or missing.
  static absl::StatusOr<Placement> FromEnvironment();
};

// The cores that the affinity mask and the cgroup's quota allow; at least 1.
PEERTRAIN_EXPORT int UsableCores();

}  // namespace peertrain
