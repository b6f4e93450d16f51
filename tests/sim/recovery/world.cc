// The clock, the network and the checks.

#include "sim/recovery/world.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/status.h"
#include "sim/recovery/process.h"

namespace peertrain::test {
namespace {

using server::CallId;
using server::Job;

constexpr double kTickEvery = 100;
// Far longer than any of these jobs takes.
constexpr double kHung = 600'000;

bool SameBits(std::span<const float> a, std::span<const float> b) {
  return a.size() == b.size() &&
         (a.empty() || std::memcmp(a.data(), b.data(), a.size_bytes()) == 0);
}

// A message's bytes outlive its sender, as they do in a socket.
void Detach(Payload& payload) {
  const auto bytes = std::make_shared<std::vector<std::byte>>();
  for (const auto& part : payload.parts) bytes->insert(bytes->end(), part.begin(), part.end());
  payload = {.parts = {*bytes}, .storage = bytes};
}

}  // namespace

World::World(const FaultSchedule& schedule, Workload& workload, const Pictures* reference)
    : schedule_(schedule),
      workload_(workload),
      reference_(reference),
      dice_(Random(schedule.job.seed).Fork("world")),
      faults_(schedule.faults) {}

World::~World() = default;

absl::Status World::Run() {
  StartJob(schedule_.job.layout.workers);
  Tick();
  while (!finished_) {
    auto next = events_.extract(events_.begin());
    now_ = next.key();
    ++census_.events;
    RETURN_IF_ERROR(next.mapped()());
    RETURN_IF_ERROR(SendReplies());
    if (now_ < kHung) continue;
    std::string standing;
    for (const auto& [id, seat] : seats_)
      absl::StrAppend(&standing, "\n  ", seat.process->Describe());
    return Broken("the job hangs:", standing);
  }
  return absl::OkStatus();
}

void World::Tick() {
  // Late workers alone cannot tell a restarted coordinator of the job. They give up, and it
  // resumes.
  const auto is_late = [](const auto& each) {
    const Process& process = *each.second.process;
    return !process.HasSeen(1) && process.application().arrival != Arrival::kFounder;
  };
  if (job_->state() == server::JobState::kFounding && std::ranges::all_of(seats_, is_late)) {
    StartJob(founders_);
  }
  job_->Tick(std::chrono::milliseconds(static_cast<int64_t>(now_)));
  At(now_ + kTickEvery, [this] {
    Tick();
    return absl::OkStatus();
  });
}

double World::Latency() { return dice_.Uniform() * (dice_.Chance(0.02) ? 40 : 2); }

void World::AtProcess(double time, uint64_t process, std::function<absl::Status(Process&)> event) {
  At(time, [this, process, event = std::move(event)] {
    if (!seats_.contains(process)) return absl::OkStatus();
    const Seat& seat = seats_.at(process);
    if (seat.frozen_until > now_) {
      AtProcess(seat.frozen_until, process, event);
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(event(*seat.process));
    GiveTurn(process);
    return absl::OkStatus();
  });
}

void World::GiveTurn(uint64_t process) {
  if (!seats_.contains(process) || std::exchange(seats_.at(process).has_turn, true)) return;
  const Seat& seat = seats_.at(process);
  At(std::max(now_, seat.frozen_until) + seat.pace * 5 * dice_.Uniform(), [this, process] {
    if (!seats_.contains(process)) return absl::OkStatus();
    Seat& own = seats_.at(process);
    own.has_turn = false;
    ASSIGN_OR_RETURN(const bool again, own.frozen_until > now_ ? true : own.process->Step());
    if (again) GiveTurn(process);
    return absl::OkStatus();
  });
}

void World::Connect(uint64_t process) {
  Seat& seat = seats_.at(process);
  if (seat.call != 0) return;
  calls_[seat.call = next_call_++] = process;
  seat.last_up = std::max(now_, seat.isolated_until);
}

void World::Tell(uint64_t process, std::function<void(Job&, CallId)> message) {
  Seat& seat = seats_.at(process);
  seat.last_up = std::max(seat.last_up, now_ + Latency());
  At(seat.last_up, [this, call = seat.call, message = std::move(message)] {
    if (calls_.contains(call)) message(*job_, call);
    return absl::OkStatus();
  });
}

absl::Status World::SendReplies() {
  for (server::Reply& reply : job_->TakeReplies()) {
    if (auto* membership = std::get_if<Membership>(&reply.body)) {
      RETURN_IF_ERROR(CheckWelcome(*membership));
      if (schedule_.bugs.welcome) schedule_.bugs.welcome(*membership);
    }
    const auto* settlement = std::get_if<Settlement>(&reply.body);
    if (settlement != nullptr && settlement->manifest) settled_ = settlement->manifest;
    const bool dismisses = std::holds_alternative<absl::Status>(reply.body);
    for (const CallId call : reply.to) {
      if (!calls_.contains(call)) continue;
      const uint64_t process = calls_.at(call);
      if (dismisses) calls_.erase(call);
      if (!seats_.contains(process) || seats_.at(process).call != call) continue;
      Seat& seat = seats_.at(process);
      seat.last_down = std::max({seat.last_down, seat.frozen_until, now_ + Latency()});
      AtProcess(seat.last_down, process, [this, reply, call, dismisses](Process& own) {
        if (seats_.at(own.id()).call != call) return absl::OkStatus();
        if (dismisses) {
          Kill(own.id());
        } else {
          own.Hear(reply);
        }
        return absl::OkStatus();
      });
    }
  }
  // A full disk, or the loss of all workers, may keep a job that is told to stop from saving.
  const absl::Status outcome = job_->outcome();
  const bool unsaved = outcome == StoppedUnsaved("no worker is left") ||
                       (census_.landed.contains(FaultKind::kFullDisk) &&
                        outcome.message().find("cannot be saved") != std::string::npos);
  if (job_->state() == server::JobState::kStopped || unsaved) StartJob(dice_.Between(1, 5));
  return job_->failure() ? job_->outcome() : absl::OkStatus();
}

absl::Status World::CheckWelcome(const Membership& membership) {
  if (membership.origin) ++census_.from_memory;
  if (!membership.origin && membership.epoch > 1 && disk_.empty()) ++census_.from_start;
  if (!settled_ || membership.origin) return absl::OkStatus();
  const Manifest lost = *std::exchange(settled_, std::nullopt);
  const auto is_gone = [&](uint64_t process) {
    const auto seat = seats_.find(process);
    if (seat == seats_.end()) return true;
    // One that can be reached is there to be waited for.
    const bool was_away = std::max(seat->second.frozen_until, seat->second.isolated_until) > 0;
    return was_away && std::ranges::count(membership.members, process, &Member::process) == 0;
  };
  if (lost.processes.size() == 1 || std::ranges::count_if(lost.processes, is_gone) > 1) return {};
  return Broken("the snapshot after ", lost.bookmark.progress.position,
                " batches was lost with a single worker");
}

void World::Send(uint64_t from, uint64_t to, Message message) {
  if (IsCut(from, to) || seats_.at(from).isolated_until > now_) return;
  if (Payload* payload = PayloadOf(message.body)) Detach(*payload);
  if (schedule_.bugs.message) schedule_.bugs.message(message);
  const auto deliver = [this, to](const auto& again, const Message& each) -> void {
    AtProcess(now_ + Latency(), to, [=, this](Process& own) {
      // A connection waits until its listener has had the Welcome too.
      if (own.application().past.value_or(Past()).job == each.job || own.epoch() == 0) {
        if (!own.HasSeen(each.epoch) && now_ < kHung && calls_.contains(seats_.at(to).call)) {
          again(again, each);
        }
      }
      if (own.epoch() == 0 || seats_.at(to).isolated_until > now_) return absl::OkStatus();
      Message own_copy = each;
      if (schedule_.bugs.delivers_old_epochs) own_copy.epoch = own.epoch();
      return own_copy.epoch == own.epoch() ? own.Receive(std::move(own_copy)) : absl::OkStatus();
    });
  };
  deliver(deliver, message);
  const bool may_repeat = IsForVault(message.body) || std::holds_alternative<Seal>(message.body);
  if (may_repeat && dice_.Chance(schedule_.job.duplicates)) deliver(deliver, message);
}

void World::HangUp(uint64_t process, uint32_t epoch) {
  if (seats_.at(process).isolated_until > now_) return;
  for (const auto& [peer, seat] : seats_) {
    AtProcess(now_ + Latency(), peer, [=](Process& own) {
      own.LosePeer(process, epoch);
      return absl::OkStatus();
    });
  }
}

JobLayout World::LayoutFor(int rank, int workers) const {
  JobLayout layout = schedule_.job.layout;
  if (layout.mode == Mode::kLocal) layout.quorum = layout.quorum / layout.workers * workers;
  if (layout.credit == layout.workers) layout.credit = workers;
  layout.rank = rank;
  layout.workers = workers;
  return layout;
}

ParticipantSpec World::SpecFor(const JobLayout& layout) {
  return {layout, workload_.model().params(), UpdateRule(workload_.optimizer()),
          UpdateRule(workload_.outer_optimizer()), workload_.limits()};
}

absl::Status World::CheckPause(Node& node, const SnapshotLayout& layout,
                               const std::string& user_state) {
  const JobStats& stats = node.owner().stats();
  const int rank = node.layout().rank;
  VectorBlob part(layout.FloatsOf(rank));
  RETURN_IF_ERROR(node.Save(part));
  Picture own{std::vector<float>(layout.floats()),
              {node.values().begin(), node.values().end()},
              stats.loss,
              user_state};
  const bool compares = reference_ != nullptr;
  if (compares && !reference_->contains(stats.batches)) {
    return Broken("there is a pause after ", stats.batches, " batches");
  }
  if (compares) own.floats = reference_->at(stats.batches).floats;
  std::span<float> rest = own.floats;
  for (const auto& [owner, range] : layout.Find({0, layout.floats()})) {
    if (owner == rank) RETURN_IF_ERROR(part.Read(range.offset, rest.first(range.size)));
    rest = rest.subspan(range.size);
  }
  const Picture& wanted = compares ? reference_->at(stats.batches) : own;
  const char* wrong = !SameBits(own.values, wanted.values)   ? "values"
                      : !SameBits(own.floats, wanted.floats) ? "shard"
                      : own.loss != wanted.loss              ? "loss"
                      : own.user_state != wanted.user_state  ? "user's state"
                                                             : nullptr;
  if (wrong != nullptr) {
    return Broken("after ", stats.batches, " batches, rank ", rank, " differs in its ", wrong);
  }
  pictures_[stats.batches] = std::move(own);
  return absl::OkStatus();
}

absl::Status World::Finish(const JobStats& stats) {
  finished_ = true;
  const int64_t counted =
      stats.gradients_used + stats.gradients_dropped + stats.gradients_nonfinite;
  if (stats.batches == schedule_.job.layout.batches && counted == stats.batches) return {};
  return Broken("the job ended after ", stats.batches, " batches, of which it counted ", counted);
}

}  // namespace peertrain::test
