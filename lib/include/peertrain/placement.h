#pragma once

#include <chrono>
#include <string>

#include "absl/status/statusor.h"
#include "peertrain/export.h"

namespace peertrain {

// Beyond these, a number is taken for a typing mistake.
inline constexpr int kMaxWorkers = 4096;
inline constexpr int kMaxThreads = 4096;

inline constexpr std::chrono::milliseconds kDefaultHeartbeat = std::chrono::seconds(5);

enum class Arrival {
  // One of the workers that start the job.
  kFounder,
  // These two are late: they join a running job, in the place of a lost worker or on top of all.
  kReplacement,
  kExtra,
};

// Where this process stands in its job. The rank and the workers are those that it was started
// with; Worker::rank and Worker::workers follow the job as workers come and go.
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
  Arrival arrival = Arrival::kFounder;
  // Whether nobody chose `threads`, so that a job's own may take their place.
  bool threads_by_default = false;
  // The file with the job's secret. Empty means the one that a coordinator on this host has left
  // for this user.
  std::string credentials;
  // Turns TLS off, which is otherwise on when the coordinator is not on loopback.
  bool insecure = false;
  // A peer or coordinator that is silent for this long is given up.
  std::chrono::milliseconds heartbeat = kDefaultHeartbeat;

  // Reads the PEERTRAIN_ variables that peertrain-launch sets, which docs/launcher.md lists. With
  // none of them, the process is a job of its own. Threads default to an equal share of
  // UsableCores().
  // InvalidArgument names a variable that is malformed or missing.
  static absl::StatusOr<Placement> FromEnvironment();
};

// The cores that the affinity mask and the cgroup's quota allow; at least 1.
PEERTRAIN_EXPORT int UsableCores();

}  // namespace peertrain
