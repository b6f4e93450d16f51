#pragma once

#include <chrono>
#include <optional>

#include "absl/status/status.h"
#include "actor/checkpointer.h"
#include "actor/exchange.h"
#include "peertrain/job.h"
#include "transport/coordinator_link.h"

namespace peertrain {

// Decides when snapshots and checkpoints are due, and takes each through its steps. All calls come
// from the user's thread, between tasks or while it waits.
class Protection {
 public:
  // The arguments must outlive it.
  Protection(const JobOptions& options, Exchange& exchange, CoordinatorLink& link,
             Checkpointer& checkpointer)
      : options_(options), exchange_(exchange), link_(link), checkpointer_(checkpointer) {}

  // Once an epoch's workers have their values, and when it has ended.
  void Begin(int rank, int workers, bool after_loss);
  void End() { active_ = false; }

  // Does whatever is due. `paused_at` is as in Bookmark; without it, the user's state is left for a
  // later call. An error is the user's hook's.
  absl::Status Tend(std::optional<int64_t> paused_at);
  // The job has values that its initializers would not give again.
  void NoteAssigned() { assigned_ = true; }
  // Whether the epoch is about to end at the snapshot just cut, so that no task should begin.
  bool holds_back() const { return active_ && link_.hurried() && (cut_ || stopping_); }

 private:
  using Clock = std::chrono::steady_clock;
  using Duration = std::chrono::duration<double>;

  void Settle(const Settlement& settlement);
  absl::Status SaveState(int64_t paused_at);
  void TendCheckpoint();
  void FinishCheckpoint(const absl::Status& status);
  bool SnapshotIsDue() const;
  bool CheckpointIsDue() const;
  void Warn(const std::string& text) const;

  const JobOptions& options_;
  Exchange& exchange_;
  CoordinatorLink& link_;
  Checkpointer& checkpointer_;

  bool active_ = false;
  int rank_ = 0;
  int workers_ = 1;
  // A snapshot is cut, and not settled.
  bool cut_ = false;
  // The job stops at the snapshot that was settled last.
  bool stopping_ = false;
  bool last_checkpoint_due_ = false;
  bool gathering_ = false;
  bool failing_ = false;
  bool assigned_ = false;
  bool has_snapshot_ = false;
  int losses_ = 0;
  const Clock::time_point made_at_ = Clock::now();

  // What the last of each took, or a guess; and when it was done.
  std::optional<Duration> snapshot_cost_;
  std::optional<Duration> checkpoint_cost_;
  Duration hook_cost_{0};
  Clock::time_point snapshot_at_ = Clock::now();
  Clock::time_point checkpoint_at_ = Clock::now();
};

}  // namespace peertrain
