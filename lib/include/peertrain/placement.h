#pragma once

#include <chrono>
#include <optional>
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

// Both ends count. Zeros mean any free port.
struct PortRange {
  int first = 0;
  int last = 0;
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
  // The network interfaces, with commas between them, of which peers reach the first that this host
  // has. Empty means the one that leads to the coordinator.
  std::string interface;
  // Where this worker may listen.
  PortRange ports;
  // Takes the place of JobOptions::join_timeout.
  std::optional<std::chrono::milliseconds> join_timeout;
  // Whether rank 0 runs the coordinator, which has answered already and cannot outlive that rank.
  bool served_by_rank_zero = false;

  // Reads the PEERTRAIN_ variables that peertrain-launch sets, which docs/launcher.md lists, or
  // else those of srun, mpirun or torchrun. With none of them, the process is a job of its own.
  // Threads default to an equal share of UsableCores().
  //
  // Where no launcher is the coordinator, the first call starts one on rank 0, prints its address
  // on stderr, and waits for it on the others; see docs/schedulers.md. InvalidArgument names a
  // variable that is malformed or missing.
  static absl::StatusOr<Placement> FromEnvironment();
};

// The cores that the affinity mask and the cgroup's quota allow; at least 1.
PEERTRAIN_EXPORT int UsableCores();

}  // namespace peertrain
