// What happens within an epoch, and how an epoch and the job end.

#include "coordinator/job.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/status.h"

namespace peertrain::server {
namespace {

// One death in a batch may be chance. The first of all is never seen, so this is the third.
constexpr int kDeathsOfPoison = 2;
constexpr std::chrono::seconds kLeastCare{5};

int LaunchedRank(const Attendee& attendee) {
  return attendee.application.arrival == Arrival::kExtra ? -1 : attendee.application.member.rank;
}

}  // namespace

Job::Job(uint64_t id, JobRules rules) : rules_(std::move(rules)), incarnation_(id), id_(id) {
  PEERTRAIN_CHECK(rules_.workers >= 1 && rules_.min_workers >= 1);
}

Attendee* Job::MemberFor(const Origin& from) {
  const auto found = roster_.find(from.call);
  if (found == roster_.end()) {
    Reject(from.call, "did not join first");
  } else if (from.job != id_ || from.epoch > epoch_ || !found->second.is_member()) {
    Reject(from.call, "sent a message of another job or epoch");
  } else if (from.epoch == epoch_ && !forming_) {
    return &found->second;
  }
  return nullptr;
}

void Job::Contribute(const Origin& from, uint64_t round, std::string value) {
  Attendee* member = MemberFor(from);
  // One that comes twice changes nothing.
  if (member == nullptr || round < round_ || (round == round_ && member->contribution)) return;
  if (round > round_) return Reject(from.call, "contributed to a gather out of turn");
  member->contribution = std::move(value);
  member->contributed_at = now_;
  Advance();
}

void Job::CompleteRound() {
  const std::vector<CallId> members = Members();
  Gathered gathered{.round = round_++};
  for (const CallId call : members) {
    gathered.values.push_back(*std::exchange(roster_.at(call).contribution, std::nullopt));
  }
  under_way_ = true;
  has_connected_ |= gathered.round >= 2;
  Tell(members, std::move(gathered));
}

void Job::Hold(const Origin& from, Held held) {
  Attendee* member = MemberFor(from);
  if (member == nullptr || held.serial < serial_ || state_ != JobState::kRunning) return;
  if (held.serial > serial_ || held.bookmark.states.size() != 1) {
    return Reject(from.call, "reported a snapshot out of turn");
  }
  if (!held.status.ok()) {
    return Settle({.failure = absl::StrCat("on ", member->Name(), ", ", held.status.message()),
                   .seconds = held.seconds});
  }
  member->held = std::move(held);
  const auto holds = [](const auto& each) { return !each.second.is_member() || each.second.held; };
  if (!std::ranges::all_of(roster_, holds)) return;
  const std::vector<CallId> members = Members();
  Manifest manifest{.id = incarnation_ + (uint64_t{epoch_} << 32) + serial_,
                    .epoch = epoch_,
                    .serial = serial_,
                    .bookmark = roster_.at(members.front()).held->bookmark};
  manifest.bookmark.states.clear();
  double seconds = 0;
  for (const CallId call : members) {
    Attendee& each = roster_.at(call);
    manifest.processes.push_back(each.application.member.process);
    manifest.bookmark.states.push_back(std::move(each.held->bookmark.states.front()));
    // Owners differ only in kAsync.
    int64_t& position = manifest.bookmark.progress.position;
    position = std::min(position, each.held->bookmark.progress.position);
    seconds = std::max(seconds, each.held->seconds);
  }
  Settle({.manifest = std::move(manifest), .seconds = seconds});
}

void Job::Settle(Settlement settlement) {
  settlement.serial = serial_++;
  for (auto& [call, attendee] : roster_) attendee.held.reset();
  if (settlement.manifest) {
    const int64_t before = manifest_ ? manifest_->bookmark.progress.position : 0;
    if (settlement.manifest->bookmark.progress.position > before) {
      fruitless_epochs_ = 0;
      progressed_at_ = now_;
    }
    manifest_ = settlement.manifest;
  }
  if (stopping_ && !settlement.manifest) {
    return Fail(Failure::Kind::kHopeless, -1, StoppedUnsaved(settlement.failure));
  }
  settlement.last = awaiting_checkpoint_ = stopping_;
  Tell(Members(), settlement);
  if (!hurried_ || stopping_) return;
  if (settlement.manifest) {
    // Workers that join or leave are the next epoch's news.
    EndEpoch("");
  } else {
    GiveUpHurry(settlement.failure);
  }
  Advance();
}

// A new epoch would lose all since the last good snapshot. Only those who must go are worth that.
void Job::GiveUpHurry(const std::string& failure) {
  hurried_ = false;
  for (const auto& [call, attendee] : Roster(roster_)) {
    if (!attendee.is_member()) {
      Dismiss(call, absl::ResourceExhaustedError("the job cannot take a worker in: " + failure));
    } else if (attendee.departing) {
      Tell({call}, absl::CancelledError("this worker has left without a handover: " + failure));
      Lose(call, "has left without a handover");
    }
  }
}

void Job::Saved(const Origin& from, const absl::Status& outcome) {
  const Attendee* member = MemberFor(from);
  if (member == nullptr) return;
  if (member->rank != 0 || !awaiting_checkpoint_) return Reject(from.call, "saved out of turn");
  if (outcome.ok()) return StopWith(StoppedWithCheckpoint(manifest_->bookmark.progress.position));
  Fail(Failure::Kind::kHopeless, -1, StoppedUnsaved(outcome.message()));
}

void Job::Attempt(const Origin& from, int64_t batch) {
  // Even in an epoch that has ended, a worker finishes its batch.
  if (batch < 0 && roster_.contains(from.call)) roster_.at(from.call).attempt = -1;
  Attendee* member = MemberFor(from);
  if (member == nullptr || batch < 0) return;
  member->attempt = batch;
  Tell({from.call}, Noted{});
}

void Job::GiveUp(CallId call, uint64_t round) {
  if (!roster_.contains(call)) return Reject(call, "did not join first");
  const Attendee& own = roster_.at(call);
  if (round == 0 ? !own.applying : forming_ || round != round_ || !own.contribution) return;
  const bool founding = state_ == JobState::kFounding;
  if (founding ? own.application.arrival != Arrival::kFounder : !own.is_member()) {
    Dismiss(call,
            absl::DeadlineExceededError("timed out waiting for the job to let this worker in"));
    return Advance();
  }
  std::set<int> missing;
  for (int rank = 0; founding && rank < rules_.workers; ++rank) missing.insert(rank);
  for (const auto& [other, attendee] : roster_) {
    if (founding) {
      if (attendee.application.arrival == Arrival::kFounder) missing.erase(LaunchedRank(attendee));
    } else if (attendee.is_member() &&
               !(round == 0 ? attendee.applying : !!attendee.contribution)) {
      missing.insert(attendee.application.member.rank);
    }
  }
  const std::string names =
      founding ? NameFounders(missing) : NameRanks({missing.begin(), missing.end()});
  const std::string where = rules_.address.empty() ? "" : " at " + rules_.address;
  Fail(Failure::Kind::kLate, missing.empty() ? -1 : *missing.begin(),
       absl::DeadlineExceededError(
           absl::StrCat("timed out waiting for ", missing.empty() ? "more workers" : names,
                        round == 0 ? " to join" + where : " to reach a gather")));
}

void Job::Depart(CallId call) {
  if (!roster_.contains(call)) return Reject(call, "did not join first");
  if (state_ == JobState::kFounding) return Stop();
  Attendee& attendee = roster_.at(call);
  attendee.departing = true;
  if (!attendee.is_member()) Dismiss(call, absl::CancelledError("this worker has left the job"));
  if (state_ == JobState::kRunning && !Shortage(/*without_departers=*/true).empty()) return Stop();
  Advance();
}

void Job::Stop() {
  if (state_ != JobState::kFounding && state_ != JobState::kRunning) return;
  if (state_ == JobState::kFounding) {
    return StopWith(absl::CancelledError("the job was stopped before it began"));
  }
  if (!has_checkpoints_) return StopWith(StoppedWithoutFolder());
  stopping_ = true;
  Advance();
}

void Job::Leave(CallId call, const absl::Status& outcome) {
  if (!roster_.contains(call)) return Reject(call, "did not join first");
  const Attendee attendee = roster_.at(call);
  Dismiss(call, absl::OkStatus());
  // The job has never counted on a newcomer.
  const bool counted_on = state_ == JobState::kFounding
                              ? attendee.application.arrival == Arrival::kFounder
                              : attendee.is_member();
  if (counted_on && !outcome.ok()) {
    return Fail(Failure::Kind::kReported, LaunchedRank(attendee),
                {outcome.code(), absl::StrCat(attendee.Name(), " failed: ", outcome.message())});
  }
  if (counted_on) {
    if (state_ != JobState::kDone) last_lost_ = LaunchedRank(attendee);
    End(JobState::kDone);
  }
  Advance();
}

void Job::Reject(CallId call, const std::string& what_it_did) {
  if (!roster_.contains(call)) return Dismiss(call, BadInput("this worker ", what_it_did));
  Tell({call}, absl::InternalError(absl::StrCat("this worker ", what_it_did)));
  roster_.at(call).attempt = -1;
  Lose(call, what_it_did);
  Advance();
}

void Job::Disconnect(CallId call) {
  inquirers_.erase(call);
  if (!roster_.contains(call)) return;
  Lose(call, "was lost");
  Advance();
}

void Job::Lose(CallId call, const std::string& cause) {
  const Attendee lost = std::move(roster_.extract(call).mapped());
  const std::string news = absl::StrCat(
      lost.Name(), " ", cause, lost.attempt >= 0 ? absl::StrCat(" in batch ", lost.attempt) : "");
  if (state_ == JobState::kFounding && lost.application.arrival == Arrival::kFounder) {
    return Fail(Failure::Kind::kLost, LaunchedRank(lost),
                absl::AbortedError(absl::StrCat(NameFounders({lost.application.member.rank}), " ",
                                                cause, " before the job began")));
  }
  if (state_ != JobState::kRunning || !lost.is_member()) return;
  last_lost_ = LaunchedRank(lost);
  fruitless_epochs_ = 0;
  if (lost.attempt >= 0) deaths_[lost.application.member.process] = lost.attempt;
  const auto in_that_batch = [&](const auto& death) { return death.second == lost.attempt; };
  if (std::ranges::count_if(deaths_, in_that_batch) == kDeathsOfPoison) {
    return Fail(Failure::Kind::kHopeless, last_lost_,
                absl::AbortedError(absl::StrCat(
                    "batch ", lost.attempt, " kills every worker that tries it, last of all ",
                    lost.Name(), "; look for a crash in it, or for too little memory")));
  }
  // Long enough to replay what is lost, on fewer workers.
  careful_until_ = std::max(careful_until_, now_ + 2 * (now_ - progressed_at_) + kLeastCare);
  EndEpoch(news);
}

void Job::EndEpoch(const std::string& cause) {
  if (!cause.empty()) absl::StrAppend(&cause_, cause_.empty() ? "" : ", and ", cause);
  if (std::exchange(forming_, true)) return;
  Tell(Members(), Regroup{cause});
}

void Job::ProcessEnded(int rank, std::optional<int> alive) {
  launched_ = alive;
  never_coming_.insert(rank);
  Advance();
}

void Job::Tick(Time now) {
  // Forming takes none of the time that workers are to be careful for.
  if (forming_ && careful_until_ > now_) careful_until_ += now - now_;
  now_ = now;
  if (forming_) Advance();
  WarnOfStall();
}

void Job::HurryIfNeeded() {
  const auto unsettled = [](const auto& each) {
    return !each.second.is_member() || each.second.departing;
  };
  if (hurried_ || !(stopping_ || std::ranges::any_of(roster_, unsettled))) return;
  hurried_ = true;
  Tell(Members(), Hurry{});
}

void Job::Advance() {
  if (state_ == JobState::kFounding) Found();
  if (state_ == JobState::kRunning && forming_) Form();
  AnswerInquiries();
  const auto contributed = [](const auto& each) {
    return !each.second.is_member() || each.second.contribution;
  };
  if (state_ == JobState::kRunning && !forming_) {
    if (std::ranges::all_of(roster_, contributed)) CompleteRound();
    HurryIfNeeded();
  }
  const auto waits = [](const auto& each) {
    return each.second.contribution || each.second.applying;
  };
  if (state_ == JobState::kDone && std::ranges::any_of(roster_, waits)) {
    Fail(Failure::Kind::kLeftEarly, last_lost_,
         absl::AbortedError(
             absl::StrCat("rank ", last_lost_, " left the job while others waited for it")));
  }
}

void Job::End(JobState state) {
  state_ = state;
  for (const auto& [call, attendee] : Roster(roster_)) {
    // The members of a job that is done leave by themselves.
    if (state == JobState::kDone && attendee.is_member()) continue;
    Dismiss(call, DismissalAfterEnd(attendee.applying || attendee.contribution));
  }
  AnswerInquiries();
}

void Job::Fail(Failure::Kind kind, int rank, absl::Status status) {
  failure_ = Failure{.kind = kind, .rank = rank, .status = std::move(status)};
  End(JobState::kFailed);
}

void Job::StopWith(absl::Status outcome) {
  stop_outcome_ = std::move(outcome);
  End(JobState::kStopped);
}

// A worker gets the failure's own code only when it is the one refused or timed out. For the rest,
// the job failed elsewhere.
absl::Status Job::DismissalAfterEnd(bool waiting) const {
  if (state_ == JobState::kStopped) return stop_outcome_;
  if (!failure_) return absl::CancelledError("the job has ended without this worker");
  const bool own = failure_->kind == Failure::Kind::kDiffers ||
                   (failure_->kind == Failure::Kind::kLate && waiting);
  return own ? failure_->status : absl::AbortedError(failure_->status.message());
}

void Job::Dismiss(CallId call, absl::Status status) {
  roster_.erase(call);
  inquirers_.erase(call);
  Tell({call}, std::move(status));
}

void Job::Tell(std::vector<CallId> calls, decltype(Reply::body) body) {
  replies_.push_back({std::move(calls), std::move(body), epoch_});
}

std::vector<CallId> Job::Members() const {
  std::vector<CallId> calls;
  for (const auto& [call, attendee] : roster_) {
    if (attendee.is_member()) calls.push_back(call);
  }
  std::ranges::sort(calls, {}, [&](CallId call) { return roster_.at(call).rank; });
  return calls;
}

std::vector<Reply> Job::TakeReplies() { return std::exchange(replies_, {}); }

bool Job::over() const {
  return state_ != JobState::kFounding && state_ != JobState::kRunning && roster_.empty();
}

}  // namespace peertrain::server
