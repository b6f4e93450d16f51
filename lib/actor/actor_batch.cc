// How an Actor takes a batch from the naming of its rows to its seal.

#include <algorithm>
#include <utility>

#include "actor/actor.h"
#include "actor/param_checks.h"
#include "base/status.h"

namespace peertrain {
namespace {

// Fewer say little about how a job will go on.
constexpr int64_t kBatchesBeforeWarning = 100;

}  // namespace

absl::Status Actor::Prefetch(const RowNames& names) {
  if (state_ != State::kInBatch) RETURN_IF_ERROR(CheckBetweenTasks("Prefetch"));
  if (!next_batch()) return OutOfTurn("Prefetch", "when a pause comes next");
  ASSIGN_OR_RETURN(RowSets rows, AscendingRows(model_, names));
  // An iterator job may meet first, and then must ask for them again.
  prefetched_ = layout_.iterator ? rows : RowSets();
  prefetched_tables_.clear();
  for (const auto& [table, named] : names.rows()) prefetched_tables_.insert(table);
  Prepare(Task::kBatch, std::move(rows));
  return absl::OkStatus();
}

absl::StatusOr<Batch> Actor::BeginBatch(const RowNames& names) {
  RETURN_IF_ERROR(CheckBetweenTasks("BeginBatch"));
  if (!next_batch()) return OutOfTurn("BeginBatch", "when a pause comes next; see next_batch()");
  if (!names.rows().empty()) {
    if (prefetched_) return OutOfTurn("BeginBatch", "with rows, but Prefetch has named them");
    RETURN_IF_ERROR(Prefetch(names));
  }
  RETURN_IF_ERROR(Begin(next_batch_));
  state_ = State::kInBatch;
  open_batch_ = std::exchange(next_batch_, next_batch_ + layout_.workers);
  prefetched_.reset();
  open_tables_ = std::exchange(prefetched_tables_, {});
  Prepare(NextTask(), {});

  const Tally own = exchange_.Access([&](Participant& participant) {
    pusher_ = &participant.current().pusher();
    const Node& node = participant.shared();
    return Tally{node.VersionOf(node.plan().owners()), node.owner().stats()};
  });
  if (own.stats.batches >= kBatchesBeforeWarning) WarnOfDrops(own.stats);
  return Batch(*this, open_batch_, own.version);
}

int64_t Actor::BatchVersion(Param param) const {
  return exchange_.Access(
      [&](Participant& participant) { return participant.shared().VersionOf(OwnersOf(param)); });
}

const float* Actor::BatchValues(Param param) const {
  return exchange_.Access(
      [&](Participant& participant) { return participant.current().ValuesOf(param.index); });
}

absl::StatusOr<float*> Actor::BatchGradient(Param param, bool to_fill) {
  return exchange_.Access([&](Participant& participant) -> absl::StatusOr<float*> {
    Pusher& pusher = participant.current().pusher();
    if (pusher.pushed(param.index)) {
      return absl::FailedPreconditionError(absl::StrCat("the gradient of ",
                                                        model_.params()[param.index].key.ToString(),
                                                        " was used after its Push"));
    }
    return to_fill ? pusher.GradientToFill(param.index) : pusher.GradientOf(param.index);
  });
}

void Actor::Push(Param param) {
  exchange_.Update(Urgency::kMayWait, [&](Participant& participant) {
    participant.current().pusher().Push(param.index);
  });
}

absl::Status Actor::EndBatch(BatchResult result) {
  RETURN_IF_ERROR(std::exchange(misuse_, {}));
  // Owners multiply by weights, and by the inverse of their sum, in float.
  if (const double weight = result.weight; weight != 0 && !(weight >= 1e-15 && weight <= 1e15)) {
    return BadInput("batch ", open_batch_, " has weight ", weight,
                    "; it must be 0, or between 1e-15 and 1e15");
  }
  RETURN_IF_ERROR(rule_.ValidateTunings(result.tunings));
  exchange_.Update(Urgency::kMayWait, [](Participant& participant) {
    participant.current().pusher().PushRemaining();
  });
  RETURN_IF_ERROR(AwaitDevice());
  time_.Enter(Phase::kWait);
  exchange_.Update(Urgency::kNow, [&](Participant& participant) {
    participant.EndBatch(result.loss, result.weight, result.tunings);
  });
  if (std::exchange(attempting_, false)) coordinator_->EndAttempt();
  state_ = State::kBetweenTasks;
  ++batches_computed_;
  items_computed_ += static_cast<double>(std::max<int64_t>(0, result.items));
  // Run goes straight on to wait for the next.
  if (!in_run_) time_.Enter(Phase::kData);
  return absl::OkStatus();
}

RowNames Actor::NameRows(const std::function<RowNames(int64_t)>& name_rows, int64_t batch) {
  time_.Enter(Phase::kData, batch);
  RowNames names = name_rows(batch);
  if (state_ == State::kInBatch) time_.Enter(Phase::kCompute, open_batch_);
  return names;
}

}  // namespace peertrain
