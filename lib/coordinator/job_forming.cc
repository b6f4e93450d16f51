// Who is let into a job, and how an epoch begins.

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "coordinator/job.h"
#include "protocol/facts.h"

namespace peertrain::server {
namespace {

constexpr int kMostFruitlessEpochs = 10;
// Workers that lose the coordinator together are seen to go, and to come back, in any order.
constexpr std::chrono::seconds kLeastWaitForHolders{1};

bool IsFounding(const Application& application) {
  return application.arrival == Arrival::kFounder && !application.past;
}

}  // namespace

void Job::Join(CallId call, Application application) {
  if (roster_.contains(call)) {
    Attendee& member = roster_.at(call);
    if (member.applying || !application.past) return Reject(call, "joined twice");
    member.applying = true;
    member.heard_at = now_;
    member.application.member.address = application.member.address;
    member.application.past = std::move(application.past);
    // If a worker was lost, that will be heard in a moment, and is the better cause.
    if (!forming_ && state_ == JobState::kRunning) ++fruitless_epochs_;
    if (state_ == JobState::kRunning) EndEpoch("");
    return Advance();
  }
  if (absl::Status refusal = Admit(application); !refusal.ok()) {
    return Dismiss(call, std::move(refusal));
  }
  const auto before = std::ranges::find_if(roster_, [&](const auto& each) {
    return application.past && each.second.application.member.process == application.member.process;
  });
  if (before != roster_.end()) {
    const CallId old_call = before->first;
    before->second.attempt = -1;
    Tell({old_call}, absl::UnavailableError("this worker has connected again"));
    Lose(old_call, "lost its connection to the coordinator");
  }
  deaths_.erase(application.member.process);
  roster_[call] = {.application = std::move(application), .heard_at = now_};
  Advance();
}

absl::Status Job::Admit(const Application& application) {
  const bool founding = state_ == JobState::kFounding;
  if (!founding && state_ != JobState::kRunning) return DismissalAfterEnd(/*waiting=*/true);
  if (IsFounding(application)) return AdmitFounder(application);
  const auto is_founder = [](const auto& each) { return IsFounding(each.second.application); };
  const bool can_adopt = founding && !rules_.in_worker && std::ranges::none_of(roster_, is_founder);
  if (application.past && can_adopt) Adopt(application);
  if (application.past && application.past->job != id_) {
    return absl::UnavailableError("the coordinator now serves another job");
  }
  if (roster_.size() >= kMaxWorkers)
    return BadInput("the job has ", kMaxWorkers, " workers already");
  if (state_ == JobState::kFounding) return absl::OkStatus();
  RETURN_IF_ERROR(CheckFacts(application));
  if (!application.past || returning_ == 0) return absl::OkStatus();
  Learn(*application.past);
  if (application.member.host == home_) folder_ = application.checkpoint_folder;
  return absl::OkStatus();
}

absl::Status Job::AdmitFounder(const Application& application) const {
  const int rank = application.member.rank;
  if (application.workers != rules_.workers) {
    return BadInput("rank ", rank, " expects ", application.workers,
                    " workers, but the coordinator's job has ", rules_.workers,
                    ": set PEERTRAIN_WORKERS to ", rules_.workers);
  }
  if (rank < 0 || rank >= rules_.workers) {
    return BadInput("rank ", rank, " is out of range: set PEERTRAIN_RANK to a number from 0 to ",
                    rules_.workers - 1);
  }
  const auto has_it = [&](const auto& each) {
    return IsFounding(each.second.application) && each.second.application.member.rank == rank;
  };
  if (state_ != JobState::kFounding || std::ranges::any_of(roster_, has_it)) {
    return BadInput("rank ", rank,
                    " is taken: a coordinator serves one job, and each of its workers needs a "
                    "PEERTRAIN_RANK of its own; to join late, set PEERTRAIN_ARRIVAL");
  }
  return absl::OkStatus();
}

absl::Status Job::CheckFacts(const Application& application) const {
  const std::string differences =
      Differences({heritage_->facts, "in the job"}, {application.heritage.facts, "on this worker"},
                  application.inexact_facts);
  if (!differences.empty()) {
    return BadInput("this worker differs from the job: give it the same program, config and data",
                    differences);
  }
  RETURN_IF_ERROR(CheckProgram(application));
  // It may become rank 0, and would then write over whatever is there.
  const std::string& folder = application.checkpoint_folder;
  if (application.member.host != home_ || folder_.empty() || folder == folder_)
    return absl::OkStatus();
  return BadInput("this worker would write checkpoints to ", absl::Utf8SafeCEscape(folder),
                  ", but the job writes them to ", absl::Utf8SafeCEscape(folder_),
                  ": give it the same output folder");
}

// On one host, a job may well consist of several programs.
absl::Status Job::CheckProgram(const Application& application) const {
  const std::string& program = application.program;
  if (application.member.host == home_ || program.empty() || program_.empty() ||
      program == program_) {
    return absl::OkStatus();
  }
  return BadInput("the program of rank ", application.member.rank, " on ",
                  absl::Utf8SafeCEscape(application.member.host), " is not the one on ",
                  absl::Utf8SafeCEscape(home_),
                  ": install the same file on every host, copy it there with --stage, or give "
                  "--allow-inexact");
}

// This coordinator has been restarted.
void Job::Adopt(const Application& application) {
  state_ = JobState::kRunning;
  id_ = application.past->job;
  heritage_ = application.heritage;
  program_ = application.program;
  has_checkpoints_ = !application.checkpoint_folder.empty();
  told_ = under_way_ = has_connected_ = forming_ = true;
  cause_ = "the coordinator was restarted";
  returning_ = 1;
  returning_until_ = now_ + 2 * rules_.description.heartbeat;
  progressed_at_ = now_;
}

void Job::Learn(const Past& past) {
  if (past.epoch > epoch_) {
    epoch_ = past.epoch;
    returning_ = std::max(1, past.workers);
    home_ = past.home;
  }
  const auto age = [](const Manifest& each) { return std::pair(each.epoch, each.serial); };
  if (past.manifest && (!manifest_ || age(*manifest_) < age(*past.manifest))) {
    manifest_ = past.manifest;
  }
}

void Job::Found() {
  std::map<int, const Application*> founders;
  for (const auto& [call, attendee] : roster_) {
    if (!IsFounding(attendee.application)) continue;
    founders[attendee.application.member.rank] = &attendee.application;
  }
  for (const int rank : never_coming_) {
    if (founders.contains(rank) || (founders.empty() && inquirers_.empty())) continue;
    return Fail(
        Failure::Kind::kNeverJoined, rank,
        absl::AbortedError(absl::StrCat(NameFounders({rank}), " ended without joining the job")));
  }
  if (founders.size() < rules_.workers) return;

  const Application& first = *founders.at(0);
  home_ = first.member.host;
  program_ = first.program;
  for (const auto& [rank, other] : founders) {
    if (absl::Status refusal = CheckProgram(*other); !refusal.ok()) {
      return Fail(Failure::Kind::kDiffers, -1, std::move(refusal));
    }
    const std::string& host = other->member.host;
    const std::string place = absl::StrCat(
        "on rank ", rank, host == home_ ? "" : " (" + absl::Utf8SafeCEscape(host) + ")");
    const std::string differences = Differences(
        {first.heritage.facts, "on rank 0"}, {other->heritage.facts, place}, other->inexact_facts);
    if (differences.empty()) continue;
    return Fail(Failure::Kind::kDiffers, -1,
                BadInput("the workers differ: give them all the same program, config and data",
                         differences));
  }
  state_ = JobState::kRunning;
  heritage_ = first.heritage;
  folder_ = first.checkpoint_folder;
  has_checkpoints_ = !folder_.empty();
  told_ = forming_ = true;
  progressed_at_ = now_;
}

std::string Job::Shortage(bool without_departers) const {
  int count = 0;
  bool at_home = false;
  for (const auto& [call, attendee] : roster_) {
    if (without_departers && attendee.departing) continue;
    ++count;
    at_home |= attendee.application.member.host == home_;
  }
  if (count == 0) return "no worker is left";
  // Any one worker can take a last snapshot.
  if (count < rules_.min_workers && !stopping_) {
    return absl::StrCat("the job has ", CountWorkers(count), " of the ", rules_.min_workers,
                        " that --min-workers asks for");
  }
  if (at_home || !has_checkpoints_) return "";
  return absl::StrCat("no worker is left on ", absl::Utf8SafeCEscape(home_),
                      ", which has the checkpoints");
}

void Job::LetDepartersGo() {
  for (const auto& [call, attendee] : Roster(roster_)) {
    if (!attendee.departing) continue;
    std::vector<CallId> rest = InRankOrder(roster_, home_);
    const bool was_whole = manifest_ && FindHolders(roster_, rest, *manifest_);
    std::erase(rest, call);
    // It stays for one more snapshot, which moves its parts to others.
    if (was_whole && !FindHolders(roster_, rest, *manifest_)) continue;
    EndEpoch(attendee.Name() + " has left");
    Dismiss(call, absl::CancelledError("this worker has handed over its shard, and left the job"));
  }
}

bool Job::AwaitsHolders() {
  if (!manifest_ || FindHolders(roster_, InRankOrder(roster_, home_), *manifest_)) return false;
  if (!broken_since_) broken_since_ = now_;
  // If it was the coordinator that was away, each worker returns when its batch or pause allows.
  const auto stayed = [](const auto& each) { return each.second.is_member(); };
  const auto returned = [](const auto& each) { return each.second.application.past.has_value(); };
  const bool was_away =
      std::ranges::none_of(roster_, stayed) && std::ranges::any_of(roster_, returned);
  return now_ - *broken_since_ < (was_away ? rules_.patience : Time(kLeastWaitForHolders));
}

void Job::Form() {
  int64_t returned = 0;
  for (const auto& [call, attendee] : roster_) {
    if (!attendee.applying) return;
    returned += attendee.application.past && attendee.application.past->epoch == epoch_;
  }
  if (returned < returning_ && now_ < returning_until_) return;
  // Those that came before the job's facts were known.
  for (const auto& [call, attendee] : Roster(roster_)) {
    if (attendee.is_member() || IsFounding(attendee.application)) continue;
    if (absl::Status refusal = CheckFacts(attendee.application); !refusal.ok()) {
      Dismiss(call, std::move(refusal));
    }
  }
  while (const std::optional<Cut> cut = FindCut(roster_, home_)) {
    if (!has_connected_) {
      // Once may be a crowded start. Twice is the network's setup, which the user must hear of.
      if (!std::exchange(has_met_cut_, true)) break;
      return Fail(Failure::Kind::kHopeless, -1, absl::AbortedError(DescribeCut(roster_, *cut)));
    }
    const std::string other = roster_.at(cut->other).Name();
    Tell({cut->evicted},
         absl::UnavailableError("this worker was evicted, since it cannot reach " + other));
    Lose(cut->evicted, "cannot reach " + other);
  }
  const bool departers_can_go = Shortage(/*without_departers=*/true).empty();
  if (departers_can_go && !stopping_) LetDepartersGo();
  if (std::ranges::any_of(roster_, [](const auto& each) { return each.second.departing; })) {
    stopping_ |= !departers_can_go;
  }

  const std::string shortage = Shortage(/*without_departers=*/false);
  if (stopping_ && !has_checkpoints_) return StopWith(StoppedWithoutFolder());
  if (stopping_ && !shortage.empty()) {
    return Fail(Failure::Kind::kHopeless, -1, StoppedUnsaved(shortage));
  }
  if (!shortage.empty()) {
    broken_since_.reset();
    if (!short_since_ && !launched_ && !rules_.hosts.empty()) {
      Warn(absl::StrCat(cause_, ", and ", shortage, "; waiting for more"));
    }
    if (!short_since_) short_since_ = now_;
    const bool none_coming = launched_ && *launched_ < rules_.min_workers;
    if (!none_coming && now_ - *short_since_ < (launched_ ? 10 : 1) * rules_.patience) return;
    return Fail(Failure::Kind::kLost, last_lost_,
                absl::AbortedError(absl::StrCat(cause_, ", and ", shortage)));
  }
  if (!AwaitsHolders()) Welcome();
}

void Job::Welcome() {
  const std::vector<CallId> calls = InRankOrder(roster_, home_);
  int newcomers = 0;
  for (const auto& [call, attendee] : roster_) {
    const std::optional<Past>& past = attendee.application.past;
    newcomers += epoch_ > 0 && !attendee.is_member() && (!past || returning_ == 0);
  }
  if (newcomers > 0) EndEpoch(CountWorkers(newcomers) + " joined");
  for (const auto& [call, attendee] : roster_) {
    if (cause_.empty() && attendee.application.past) cause_ = attendee.application.past->cause;
  }
  if (fruitless_epochs_ > kMostFruitlessEpochs) {
    return Fail(Failure::Kind::kHopeless, -1,
                absl::AbortedError(absl::StrCat("the workers have regrouped ", kMostFruitlessEpochs,
                                                " times without getting further: ", cause_)));
  }

  ++epoch_;
  Membership membership{.job = id_,
                        .epoch = epoch_,
                        .snapshots = incarnation_ + (uint64_t{epoch_} << 32),
                        .first = !under_way_,
                        .cause = std::exchange(cause_, {}),
                        .careful = std::max(Time(0), careful_until_ - now_),
                        .traced = rules_.traced};
  if (auto holders = manifest_ ? FindHolders(roster_, calls, *manifest_) : std::nullopt) {
    membership.holders = *std::move(holders);
  } else {
    manifest_.reset();
  }
  membership.origin = manifest_;
  last_members_.clear();
  last_extras_.clear();
  for (const CallId call : calls) {
    Attendee& attendee = roster_.at(call);
    const Application& application = attendee.application;
    (application.arrival == Arrival::kExtra ? last_extras_ : last_members_)
        .insert(application.member.rank);
    const int rank = static_cast<int>(membership.members.size());
    membership.members.push_back(application.member);
    membership.members.back().rank = rank;
    attendee = {std::move(attendee.application), rank, /*applying=*/false, attendee.departing};
    attendee.heard_at = now_;
  }
  forming_ = hurried_ = awaiting_checkpoint_ = false;
  short_since_.reset();
  broken_since_.reset();
  returning_ = 0;
  round_ = serial_ = 1;
  Tell(calls, std::move(membership));
}

void Job::Inquire(CallId call, const Inquiry& inquiry) {
  if (roster_.contains(call)) return Reject(call, "inquired after it had joined");
  if (inquiry.tells && state_ == JobState::kFounding) {
    told_ = true;
    heritage_ = inquiry.heritage;
  }
  inquirers_[call] = {.waits_as = inquiry.waits_as,
                      .waits_for_end = inquiry.waits_for_end,
                      .wants_members = inquiry.wants_members};
  Advance();
}

void Job::AnswerInquiries() {
  for (const auto& [call, inquiry] : std::map(inquirers_)) {
    const std::optional<Arrival>& waits_as = inquiry.waits_as;
    const bool ended = state_ != JobState::kFounding && state_ != JobState::kRunning;
    if (inquiry.waits_for_end && !ended) continue;
    if (state_ == JobState::kFounding) {
      if (waits_as && !(waits_as == Arrival::kFounder && told_)) continue;
    } else if (inquiry.waits_for_end ? state_ != JobState::kDone : waits_as && ended) {
      Dismiss(call, DismissalAfterEnd(/*waiting=*/true));
      continue;
    }
    Tell({call}, Describe(inquiry.wants_members));
    Dismiss(call, absl::OkStatus());
  }
}

}  // namespace peertrain::server
