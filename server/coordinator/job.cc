#include "coordinator/job.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/check.h"
#include "base/status.h"
#include "coordinator/facts.h"

namespace peertrain::server {
namespace {

// "rank 2" or "ranks 1, 2, 5".
std::string NameRanks(std::vector<int> ranks) {
  constexpr size_t kMostShown = 16;
  const size_t count = ranks.size();
  ranks.resize(std::min(count, kMostShown));
  return absl::StrCat(count == 1 ? "rank " : "ranks ", absl::StrJoin(ranks, ", "),
                      count > kMostShown ? absl::StrCat(" and ", count - kMostShown, " more") : "");
}

}  // namespace

Job::Job(uint64_t id, int workers) : id_(id), seats_(workers), applications_(workers) {
  PEERTRAIN_CHECK(workers >= 1);
}

absl::Status Job::Admissible(const Application& application) const {
  const int rank = application.member.rank;
  const int workers = static_cast<int>(seats_.size());
  if (application.workers != workers) {
    return BadInput("rank ", rank, " expects ", application.workers,
                    " workers, but the coordinator's job has ", workers,
                    ": set PEERTRAIN_WORKERS to ", workers);
  }
  if (rank < 0 || rank >= workers) {
    return BadInput("rank ", rank, " is out of range: set PEERTRAIN_RANK to a number from 0 to ",
                    workers - 1);
  }
  if (seats_[rank].presence != Presence::kExpected) {
    return BadInput("rank ", rank,
                    " is taken: a coordinator serves one job, and each of its workers needs a "
                    "PEERTRAIN_RANK of its own");
  }
  return absl::OkStatus();
}

void Job::Join(CallId call, Application application) {
  if (ranks_.contains(call)) return Reject(call, "joined twice");
  if (failure_) return Dismiss(call, DismissalAfterFailure(/*waiting=*/true));
  if (absl::Status refusal = Admissible(application); !refusal.ok()) {
    return Dismiss(call, std::move(refusal));
  }
  const int rank = application.member.rank;
  ranks_[call] = rank;
  seats_[rank] = {.presence = Presence::kPresent, .waiting = true};
  applications_[rank] = std::move(application);
  Advance();
}

void Job::Contribute(CallId call, uint64_t job, uint32_t epoch, uint64_t round, std::string value) {
  if (!ranks_.contains(call)) return Reject(call, "did not join first");
  Seat& seat = seats_[ranks_.at(call)];
  if (job != id_ || epoch != epoch_) return Reject(call, "sent a message of another job or epoch");
  if (seat.waiting || round != round_) return Reject(call, "contributed to a gather out of turn");
  seat.waiting = true;
  seat.value = std::move(value);
  Advance();
}

void Job::GiveUp(CallId call, uint64_t round) {
  if (!ranks_.contains(call)) return Reject(call, "did not join first");
  if (round != round_ || !seats_[ranks_.at(call)].waiting) return;
  std::vector<int> missing;
  for (int rank = 0; rank < seats_.size(); ++rank) {
    if (!seats_[rank].waiting) missing.push_back(rank);
  }
  Fail(Failure::Kind::kLate, missing.front(),
       absl::DeadlineExceededError(absl::StrCat("timed out waiting for ", NameRanks(missing),
                                                round_ == 0 ? " to join" : " to reach a gather")));
}

void Job::Leave(CallId call, const absl::Status& outcome) {
  if (!ranks_.contains(call)) return Reject(call, "did not join first");
  const int rank = ranks_.at(call);
  Dismiss(call, absl::OkStatus());
  seats_[rank] = {.presence = Presence::kLeft};
  if (!outcome.ok()) {
    return Fail(Failure::Kind::kReported, rank,
                {outcome.code(), absl::StrCat("rank ", rank, " failed: ", outcome.message())});
  }
  Advance();
}

void Job::Reject(CallId call, const std::string& what_it_did) {
  if (!ranks_.contains(call)) return Dismiss(call, BadInput("this worker ", what_it_did));
  const int rank = ranks_.at(call);
  Fail(Failure::Kind::kReported, rank,
       absl::InternalError(absl::StrCat("rank ", rank, " ", what_it_did)));
}

void Job::Disconnect(CallId call) {
  const auto lost = ranks_.extract(call);
  if (lost.empty()) return;
  Fail(Failure::Kind::kLost, lost.mapped(),
       absl::AbortedError(absl::StrCat("rank ", lost.mapped(),
                                       " was lost: its connection closed before the job ended")));
}

void Job::ProcessEnded(int rank) {
  if (seats_.at(rank).presence != Presence::kExpected) return;
  seats_[rank].presence = Presence::kNeverComing;
  Advance();
}

void Job::Advance() {
  if (failure_) return;
  const auto waiting = [](const Seat& seat) { return seat.waiting; };
  if (std::all_of(seats_.begin(), seats_.end(), waiting)) return CompleteRound();
  if (std::none_of(seats_.begin(), seats_.end(), waiting)) return;
  for (int rank = 0; rank < seats_.size(); ++rank) {
    if (seats_[rank].presence == Presence::kNeverComing) {
      return Fail(
          Failure::Kind::kNeverJoined, rank,
          absl::AbortedError(absl::StrCat("rank ", rank, " ended without joining the job")));
    }
    if (seats_[rank].presence == Presence::kLeft) {
      return Fail(Failure::Kind::kLeftEarly, rank,
                  absl::AbortedError(
                      absl::StrCat("rank ", rank, " left the job while others waited for it")));
    }
  }
}

void Job::CompleteRound() {
  Reply reply;
  for (const auto& present : ranks_) reply.to.push_back(present.first);
  if (round_ == 0) {
    if (absl::Status difference = CompareFacts(applications_); !difference.ok()) {
      return Fail(Failure::Kind::kDiffers, -1, std::move(difference));
    }
    Membership membership{.job = id_, .epoch = ++epoch_};
    for (const Application& each : applications_) membership.members.push_back(each.member);
    reply.body = std::move(membership);
  } else {
    Gathered gathered{.round = round_};
    for (Seat& seat : seats_) gathered.values.push_back(std::move(seat.value));
    reply.body = std::move(gathered);
  }
  replies_.push_back(std::move(reply));
  for (Seat& seat : seats_) seat.waiting = false;
  ++round_;
}

void Job::Fail(Failure::Kind kind, int rank, absl::Status status) {
  failure_ = Failure{.kind = kind, .rank = rank, .status = std::move(status)};
  for (const auto& [call, present] : std::exchange(ranks_, {})) {
    Dismiss(call, DismissalAfterFailure(seats_[present].waiting));
  }
}

// A worker gets the failure's own code only when it is the one refused or timed out. For the rest,
// the job failed elsewhere.
absl::Status Job::DismissalAfterFailure(bool waiting) const {
  const bool own = failure_->kind == Failure::Kind::kDiffers ||
                   (failure_->kind == Failure::Kind::kLate && waiting);
  return own ? failure_->status : absl::AbortedError(failure_->status.message());
}

void Job::Dismiss(CallId call, absl::Status status) {
  ranks_.erase(call);
  replies_.push_back({.to = {call}, .body = std::move(status)});
}

std::vector<Reply> Job::TakeReplies() { return std::exchange(replies_, {}); }

bool Job::over() const {
  return failure_ || std::all_of(seats_.begin(), seats_.end(),
                                 [](const Seat& seat) { return seat.presence == Presence::kLeft; });
}

}  // namespace peertrain::server
