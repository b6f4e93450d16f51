// Whose turn it is, which task comes next, and what an Actor reports.

#include "actor/actor.h"

#include <utility>

#include "actor/device_status.h"
#include "base/status.h"

namespace peertrain {

absl::Status Actor::OutOfTurn(const std::string& call, const std::string& why) const {
  RETURN_IF_ERROR(outcome_);
  return absl::FailedPreconditionError(absl::StrCat(call, " was called ", why));
}

absl::Status Actor::CheckBetweenTasks(const char* call) const {
  if (state_ == State::kBetweenTasks) return absl::OkStatus();
  if (state_ == State::kInBatch) {
    return OutOfTurn(call, absl::StrCat("while batch ", open_batch_, " is open"));
  }
  return OutOfTurn(call, done() ? "after the job ended" : "while a pause is open");
}

absl::Status Actor::CheckInBatch(const std::string& call, int64_t index) const {
  if (in_batch(index)) return absl::OkStatus();
  return OutOfTurn(
      call, absl::StrCat("after batch ", index, " ended; ",
                         state_ == State::kInBatch ? absl::StrCat("the open batch is ", open_batch_)
                                                   : "no batch is open"));
}

absl::Status Actor::CheckInPause(const std::string& call, int64_t number) const {
  if (state_ == State::kInPause && pauses_ == number) return absl::OkStatus();
  return OutOfTurn(call, "after its pause ended");
}

Task Actor::NextTask() const { return agenda_.TaskBefore(next_batch_); }

std::optional<int64_t> Actor::next_batch() const {
  if (done() || state_ == State::kInPause || NextTask() != Task::kBatch) return std::nullopt;
  return next_batch_;
}

void Actor::Prepare(Task task, RowSets rows) {
  // What cannot be answered before the open batch's seal may as well travel with it.
  const bool after_seal =
      state_ == State::kInBatch && layout_.mode == Mode::kSync &&
      (task != Task::kBatch || layout_.VersionOf(next_batch_) > layout_.VersionOf(open_batch_));
  exchange_.Update(after_seal ? Urgency::kMayWait : Urgency::kNow,
                   [&](Participant& participant) { participant.Prepare(task, std::move(rows)); });
}

absl::Status Actor::AwaitDevice() {
  device_->EndTask();
  return EndJobOn(StatusOfDevice(*device_));
}

void Actor::WarnOfDrops(const JobStats& stats) {
  if (!options_.warn || layout_.rank != 0 || stats.gradients_dropped == 0 ||
      stats.share_used() >= 0.5)
    return;
  if (std::exchange(warned_, true)) return;
  options_.warn(absl::StrCat("only ", stats.gradients_used, " of ", stats.batches,
                             " gradients were used: ", stats.gradients_dropped, " were more than ",
                             layout_.staleness,
                             " versions old; raise the staleness or the batches per update, or use "
                             "the mode stale, which drops none"));
}

JobStats Actor::job_stats() const {
  if (state_ == State::kInPause || succeeded() || !exchange_.has_participant()) return pause_stats_;
  const JobStats own = exchange_.Access(
      [](Participant& participant) { return participant.shared().owner().stats(); });
  // A worker that owns nothing may know only what the last pause agreed on.
  return own.batches > pause_stats_.batches ? own : pause_stats_;
}

WorkerStats Actor::worker_stats() const {
  WorkerStats stats{.batches = batches_computed_,
                    .payload_bytes_sent = exchange_.payload_bytes_sent(),
                    .messages_sent = exchange_.messages_sent(),
                    .seconds = time_.split()};
  if (!exchange_.has_participant()) return stats;
  exchange_.Access([&](Participant& participant) {
    stats.gradients_dropped = participant.shared().owner().stats().gradients_dropped;
    stats.gradients_duplicate = participant.shared().owner().duplicates();
    stats.optimizer_steps = participant.shared().owner().shard().steps();
  });
  return stats;
}

}  // namespace peertrain
