// How a job outlives its workers: snapshots in memory, checkpoints on disk, and your own state.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "peertrain/export.h"
#include "peertrain/placement.h"

namespace peertrain {

// Where a job goes on: after a worker was lost, left or joined, or from a checkpoint.
struct Restart {
  // How many batches lie behind. An indexed job goes on with the batch of this number, or with the
  // pause before it, which is held again.
  int64_t batches = 0;
  // From now on.
  int rank = 0;
  int workers = 1;
  // What Recovery::save gave on each worker, by the ranks of that time. Empty when the job returns
  // to its very start.
  std::vector<std::string> states;
  // Which of them is this process's own. Unset if it was not there, and from a checkpoint.
  std::optional<int> former_rank;
};

// Recovery from memory is on by default, and needs none of these. They must be the same on every
// worker. The hooks run on the thread that drives the Worker, between batches, and must not call
// it. An error from one ends the job.
struct Recovery {
  // What to do about checkpoints that the folder already holds.
  enum class Start {
    // Refuse the job.
    kFresh,
    // Go on from the newest whole one, with any number of workers; with none, from the beginning.
    kResume,
    // Delete them.
    kOverwrite,
  };
  static constexpr int64_t kMaxStateBytes = 1 << 20;

  // This worker's own state, such as the best score or its place in its data: at most
  // kMaxStateBytes. It is called for each snapshot, and whatever it stands for must be on disk.
  std::function<absl::StatusOr<std::string>()> save;
  // Called on every worker whenever the job returns to a snapshot, and within Worker::Join on a
  // worker that joins late or resumes.
  std::function<absl::Status(const Restart&)> restore;

  // Where rank 0 writes checkpoints; other hosts need not have it. Empty writes none.
  std::string checkpoint_folder;
  Start start = Start::kFresh;
  // Unset, they come every 30 s and every second, or more seldom to keep their cost under 3%.
  std::optional<std::chrono::milliseconds> checkpoint_every;
  std::optional<std::chrono::milliseconds> snapshot_every;
  // False takes a snapshot only for a checkpoint, a join or a handover, so that a loss returns the
  // job to the last of those.
  bool snapshots = true;

  // Lets a worker join or resume with other threads or another kind of device, and resume with
  // another K. The job then gives up its promise of one result.
  bool allow_inexact = false;
  // The facts of the Model that allow_inexact lets differ too.
  std::vector<std::string> inexact_facts;

  // Catches the first SIGTERM or SIGINT while the Worker lives: it hands over its shard, or waits
  // for a checkpoint if the job cannot go on without it, and its call then returns Cancelled.
  bool leave_on_signal = false;
  // How long a worker that has lost the coordinator tries to reach it again.
  std::chrono::milliseconds reconnect_timeout = std::chrono::seconds(60);
};

// Whether a call of a loop of your own failed only because the job has returned to a snapshot. The
// Worker is then between batches, with a new rank, and the loop can go on from its top.
PEERTRAIN_EXPORT bool IsRollback(const absl::Status& status);

// The signal that Recovery::leave_on_signal has caught in this process, or 0. The next Worker with
// that option clears it.
PEERTRAIN_EXPORT int CaughtSignal();

// What a job keeps from its first start, because its result depends on it.
struct Heritage {
  int workers = 1;
  int batches_per_update = 1;
  int threads = 1;
  // Look up those of your Model. The others are the library's own business.
  std::map<std::string, std::string> facts;
};

// For a program that needs these before Worker::Join, which inherits K by itself. Every worker must
// call it, or none. It asks the running job when this worker is late, and rank 0's checkpoint for
// Start::kResume. Unset for a job that starts from nothing.
PEERTRAIN_EXPORT absl::StatusOr<std::optional<Heritage>> Inherit(
    const Placement& placement, const Recovery& recovery,
    std::chrono::milliseconds timeout = std::chrono::seconds(60));

}  // namespace peertrain
