// What workers do together: pauses, collective calls and the job's end.

#include <algorithm>
#include <utility>

#include "actor/actor.h"
#include "actor/device_status.h"
#include "base/status.h"

namespace peertrain {

absl::Status Actor::CheckMayPauseNow() const {
  if (layout_.iterator) return absl::OkStatus();
  if (layout_.batches != kUnlimitedBatches) {
    return OutOfTurn("BeginPause or Finish",
                     absl::StrCat("when batch ", next_batch_, " of an indexed job comes next"));
  }
  // A worker would be waiting for a version that comes only after the pause.
  if (layout_.workers <= layout_.quorum || layout_.mode == Mode::kAsync) return absl::OkStatus();
  return OutOfTurn("BeginPause or Finish",
                   absl::StrCat("where no pause is planned, in a job of ", layout_.workers,
                                " workers whose batches_per_update is only ", layout_.quorum));
}

absl::Status Actor::CheckCanGoOn() const {
  const bool in_order = layout_.mode == Mode::kSync || layout_.mode == Mode::kStale;
  if (layout_.iterator || !unplanned_pause_ || !in_order) return absl::OkStatus();
  const int64_t first = layout_.FirstBatch(exchange_.Access(
      [](Participant& participant) { return participant.shared().owner().version(); }));
  if (next_batch_ >= first) return absl::OkStatus();
  return absl::AbortedError(absl::StrCat("the job cannot go on, since it paused without batch ",
                                         next_batch_, ", in the middle of an update"));
}

absl::StatusOr<Pause> Actor::BeginPause() {
  RETURN_IF_ERROR(CheckBetweenTasks("BeginPause or Finish"));
  unplanned_pause_ = next_batch().has_value();
  if (unplanned_pause_) {
    RETURN_IF_ERROR(CheckMayPauseNow());
    Prepare(Task::kPause, {});
  }
  RETURN_IF_ERROR(Begin());
  for (std::vector<float>& values : host_values_) values.clear();
  // A step that failed must not be evaluated or saved.
  RETURN_IF_ERROR(AwaitDevice());
  const absl::StatusOr<Tally> progress = AgreeOnProgress();
  RETURN_IF_ERROR(EndJobOn(progress.status()));
  state_ = State::kInPause;
  pause_stats_ = progress->stats;
  WarnOfDrops(pause_stats_);
  return Pause(*this, ++pauses_, progress->version, pause_stats_, at_last_pause());
}

absl::StatusOr<Actor::Tally> Actor::AgreeOnProgress() {
  const Tally own = exchange_.Access([](Participant& participant) {
    const Owner& owner = participant.shared().owner();
    return Tally{owner.version(), owner.stats()};
  });
  if (layout_.mode != Mode::kAsync) return own;
  const Bookmark told{.progress = {.version = own.version, .stats = own.stats}};
  ASSIGN_OR_RETURN(const auto all,
                   collectives_->Gather("the start of a pause", EncodeBookmark(told)));
  Tally worst{.stats = {.gradients_dropped = -1}};
  for (const int owner : plan_->owners()) {
    const std::optional<Bookmark> heard = DecodeBookmark(all[owner]);
    if (!heard) return absl::InternalError(absl::StrCat("rank ", owner, " sent malformed counts"));
    const Tally theirs{heard->progress.version, heard->progress.stats};
    if (theirs.stats.gradients_dropped > worst.stats.gradients_dropped) worst = theirs;
  }
  return worst;
}

absl::Status Actor::EndPause(Vote vote) {
  RETURN_IF_ERROR(std::exchange(misuse_, {}));
  RETURN_IF_ERROR(AwaitDevice());
  // Also the barrier that keeps every owner at this version until all have pulled it.
  const auto ballot = [](Vote cast) { return std::string(1, static_cast<char>(cast)); };
  const auto votes = collectives_->Gather("the end of a pause", ballot(stop_ ? Vote::kStop : vote));
  RETURN_IF_ERROR(EndJobOn(collectives_->failure()));
  RETURN_IF_ERROR(votes.status());
  const auto count = [&](Vote cast) { return std::ranges::count(*votes, ballot(cast)); };
  if (at_last_pause() || count(Vote::kStop) > 0 || count(Vote::kFinish) == layout_.workers) {
    for (int index = 0; index < model_.params().size(); ++index) {
      if (!model_.params()[index].options.sparse) HostValues({index});
    }
    return Conclude(absl::OkStatus());
  }
  RETURN_IF_ERROR(EndJobOn(CheckCanGoOn()));
  if (!unplanned_pause_) agenda_.PassPause();
  Resume();
  return absl::OkStatus();
}

void Actor::Resume() {
  time_.Enter(Phase::kData);
  in_meeting_ = false;
  next_batch_ = exchange_.Access([](Participant& participant) {
    participant.EndPause();
    return participant.next_batch();
  });
  state_ = State::kBetweenTasks;
  Prepare(NextTask(), prefetched_.value_or(RowSets()));
}

absl::Status Actor::Finish() {
  // An indexed job cannot go on without this worker's batches.
  const Vote vote = layout_.iterator ? Vote::kFinish : Vote::kStop;
  if (state_ == State::kInPause) RETURN_IF_ERROR(EndPause(vote));
  while (!done()) {
    RETURN_IF_ERROR(BeginPause().status());
    // The caller has no handle to this pause, and so cannot mend its end.
    if (absl::Status ended = EndPause(vote); !ended.ok()) {
      if (IsRollback(ended)) return ended;
      return Conclude(absl::AbortedError(absl::StrCat("in Finish, ", ended.message())));
    }
  }
  return outcome_;
}

absl::Status Actor::Together(const std::string& call, const Collective& run) {
  const bool in_pause = state_ == State::kInPause;
  if (!in_pause) RETURN_IF_ERROR(CheckBetweenTasks(call.c_str()));
  // A peer that still has data would otherwise wait for this worker's next batch.
  const bool meets = !in_pause && layout_.iterator;
  if (meets) {
    Prepare(Task::kBarrier, {});
    RETURN_IF_ERROR(Begin());
  }
  absl::Status status = run(*collectives_, in_pause ? call + " in a pause" : call);
  RETURN_IF_ERROR(EndJobOn(collectives_->failure()));
  if (meets) Resume();
  return status;
}

absl::Status Actor::Spread(Param param, int root, const Fill& fill,
                           const std::function<void(int64_t, std::span<const float>)>& assign) {
  constexpr int64_t kSlice = Collectives::kSliceBytes / sizeof(float);
  const int64_t size = model_.params()[param.index].size();
  std::vector<float> slice;
  for (int64_t offset = 0; offset < size; offset += kSlice) {
    slice.resize(std::min(kSlice, size - offset));
    if (root == layout_.rank) RETURN_IF_ERROR(fill(offset, slice));
    RETURN_IF_ERROR(
        collectives_->Broadcast("values", std::as_writable_bytes(std::span(slice)), root));
    assign(offset, slice);
  }
  return absl::OkStatus();
}

absl::Status Actor::Assign(Param param, int root, const Fill& fill) {
  // The user's work on the old values must not overlap the new.
  RETURN_IF_ERROR(AwaitDevice());
  host_values_[param.index].clear();
  protection_.NoteAssigned();
  absl::Status status =
      Spread(param, root, fill, [&](int64_t offset, std::span<const float> slice) {
        exchange_.Access([&](Participant& participant) {
          participant.shared().Assign(param.index, offset, slice);
        });
      });
  exchange_.Access([&](Participant&) { device_->BeginTask({}); });
  // Nobody may read from an owner that has yet to store the last slice.
  if (status.ok()) status = collectives_->Gather("the end of a Set", "").status();
  return EndJobOn(status);
}

absl::StatusOr<std::vector<float>> Actor::Fetch(std::vector<Piece> pieces, Weights weights) {
  exchange_.Update(Urgency::kNow, [&](Participant& participant) {
    participant.shared().StartReading(std::move(pieces), weights == Weights::kAveraged);
  });
  RETURN_IF_ERROR(EndJobOn(Await(
      [](const Exchange::State& state) {
        return !state.participant->shared().reader().AwaitedOwner();
      },
      [](Participant& participant) {
        return absl::StrCat("values from rank ",
                            participant.shared().reader().AwaitedOwner().value_or(0));
      })));
  std::vector<float> floats = exchange_.Access(
      [](Participant& participant) { return participant.shared().reader().Finish(); });
  RETURN_IF_ERROR(EndJobOn(StatusOfDevice(*device_)));
  return floats;
}

TensorView<const float> Actor::Values(Param param) const {
  const ParamSpec& spec = model_.params()[param.index];
  const float* values = exchange_.Access(
      [&](Participant& participant) { return participant.shared().ValuesOf(param.index); });
  return {values, spec.rows(), spec.cols()};
}

TensorView<const float> Actor::HostValues(Param param) {
  const TensorView<const float> values = Values(param);
  if (device_->is_host()) return values;
  std::vector<float>& host = host_values_[param.index];
  if (host.empty()) {
    host.resize(values.size());
    device_->Download(values.data(), host);
  }
  if (!device_->failure().empty()) return {};
  return {host.data(), values.rows(), values.cols()};
}

}  // namespace peertrain
