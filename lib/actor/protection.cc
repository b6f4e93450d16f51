#include "actor/protection.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace peertrain {
namespace {

using namespace std::chrono_literals;

// Of the job's time. Together they stay under 3%.
constexpr double kSnapshotShare = 0.015;
constexpr double kCheckpointShare = 0.01;
constexpr auto kLeastSnapshotInterval = 1s;
// So that the newest whole one is at most a minute old.
constexpr auto kLeastCheckpointInterval = 30s;
// Until one has been timed.
constexpr double kGuessedFloatsPerSecond = 1e8;

}  // namespace

void Protection::Begin(int rank, int workers, bool after_loss) {
  losses_ += after_loss;
  active_ = true;
  rank_ = rank;
  workers_ = workers;
  // The epoch's end has cut that checkpoint short.
  if (gathering_) checkpoint_at_ = {};
  has_snapshot_ = cut_ = stopping_ = last_checkpoint_due_ = gathering_ = false;
  snapshot_at_ = Clock::now();
  exchange_.UpdateSnapshots([&](Snapshotter& snapshotter) {
    const auto guess = [](int64_t floats) {
      return Duration(static_cast<double>(floats) / kGuessedFloatsPerSecond);
    };
    if (!snapshot_cost_) snapshot_cost_ = guess(snapshotter.layout().largest_part());
    if (!checkpoint_cost_) checkpoint_cost_ = guess(snapshotter.layout().floats());
  });
}

absl::Status Protection::Tend(std::optional<int64_t> paused_at) {
  if (!active_) return absl::OkStatus();
  // A lone worker's report is answered at once.
  for (bool reported = true; reported;) {
    for (const Settlement& settlement : link_.TakeSettlements()) Settle(settlement);
    TendCheckpoint();
    bool wants_state = false;
    uint32_t next_serial = 0;
    std::optional<Held> report;
    exchange_.UpdateSnapshots([&](Snapshotter& snapshotter) {
      wants_state = paused_at && snapshotter.wants_state();
      next_serial = snapshotter.next_serial();
      report = snapshotter.TakeReport();
    });
    cut_ = next_serial == 0;
    reported = wants_state || report;
    if (wants_state) RETURN_IF_ERROR(SaveState(*paused_at));
    if (report) {
      report->seconds = exchange_.snapshot_seconds() + hook_cost_.count();
      link_.Hold(*report);
    }
    if (!cut_ && !stopping_ && SnapshotIsDue()) {
      exchange_.Access(
          [&](Participant& participant) { participant.shared().RequestSnapshot(next_serial); });
    }
  }
  return absl::OkStatus();
}

absl::Status Protection::SaveState(int64_t paused_at) {
  const Clock::time_point began = Clock::now();
  std::string state;
  if (options_.recovery.save) {
    ASSIGN_OR_RETURN(state, options_.recovery.save());
  }
  if (state.size() > Recovery::kMaxStateBytes) {
    return BadInput("Recovery::save gave ", state.size(), " bytes; it may give at most ",
                    Recovery::kMaxStateBytes);
  }
  // The least of late, since one wait for a slow disk says little about the next.
  hook_cost_ = std::min<Duration>(Clock::now() - began, 2 * hook_cost_ + 1ms);
  exchange_.UpdateSnapshots(
      [&](Snapshotter& snapshotter) { snapshotter.SetState(std::move(state), paused_at); });
  return absl::OkStatus();
}

bool Protection::SnapshotIsDue() const {
  if (link_.hurried() || CheckpointIsDue()) return true;
  const Recovery& recovery = options_.recovery;
  // A lone worker has nobody to keep a copy.
  if (!recovery.snapshots || workers_ == 1) return false;
  if (assigned_ && !has_snapshot_ && !failing_) return true;
  const Duration since = Clock::now() - snapshot_at_;
  if (recovery.snapshot_every) return since >= *recovery.snapshot_every;
  if (since < kLeastSnapshotInterval) return false;
  if (since >= *snapshot_cost_ / kSnapshotShare) return true;
  // Where workers are often lost, replays cost more than snapshots. Young's interval balances them.
  const Duration age = Clock::now() - made_at_;
  return losses_ * since.count() * since.count() >= 2 * snapshot_cost_->count() * age.count();
}

bool Protection::CheckpointIsDue() const {
  const Recovery& recovery = options_.recovery;
  if (rank_ != 0 || recovery.checkpoint_folder.empty() || gathering_ || checkpointer_.writing()) {
    return false;
  }
  const Duration since = Clock::now() - checkpoint_at_;
  if (recovery.checkpoint_every) return since >= *recovery.checkpoint_every;
  return since >= kLeastCheckpointInterval &&
         since >= (*checkpoint_cost_ + *snapshot_cost_) / kCheckpointShare;
}

void Protection::Settle(const Settlement& settlement) {
  const bool for_checkpoint = rank_ == 0 && (settlement.last || CheckpointIsDue());
  snapshot_at_ = Clock::now();
  stopping_ = settlement.last;
  if (settlement.manifest) snapshot_cost_ = Duration(settlement.seconds);
  has_snapshot_ |= settlement.manifest.has_value();
  if (for_checkpoint) checkpoint_at_ = snapshot_at_;
  gathering_ |= for_checkpoint && settlement.manifest;
  exchange_.UpdateSnapshots([&](Snapshotter& snapshotter) {
    snapshotter.Settle(settlement);
    if (for_checkpoint && settlement.manifest) snapshotter.StartGather();
  });
  const bool was_failing = std::exchange(failing_, !settlement.manifest);
  if (failing_ && !was_failing && rank_ == 0) {
    Warn("the job goes on without new snapshots or checkpoints: " + settlement.failure);
  }
}

void Protection::TendCheckpoint() {
  if (const std::optional<Checkpointer::Written> written = checkpointer_.TakeWritten()) {
    *checkpoint_cost_ += Duration(written->cpu_seconds);
    FinishCheckpoint(written->status);
  }
  if (!gathering_ || checkpointer_.writing()) return;
  std::optional<absl::StatusOr<WholeSnapshot>> gathered;
  exchange_.UpdateSnapshots(
      [&](Snapshotter& snapshotter) { gathered = snapshotter.TakeGathered(); });
  if (!gathered) return;
  gathering_ = false;
  last_checkpoint_due_ = stopping_;
  // Each part costs rank 0 about what its copy of one did.
  checkpoint_cost_ = *snapshot_cost_ * std::max(0, workers_ - 2);
  if (!gathered->ok()) return FinishCheckpoint(gathered->status());
  checkpointer_.StartWriting(**std::move(gathered));
}

void Protection::FinishCheckpoint(const absl::Status& status) {
  if (std::exchange(last_checkpoint_due_, false)) return link_.Saved(status);
  if (!status.ok())
    Warn(absl::StrCat("the job goes on without a new checkpoint: ", status.message()));
}

void Protection::Warn(const std::string& text) const {
  if (options_.warn) options_.warn(text);
}

}  // namespace peertrain
