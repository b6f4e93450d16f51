// The launcher, the disk, and the faults.

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "sim/recovery/process.h"
#include "sim/recovery/world.h"

namespace peertrain::test {
namespace {

constexpr double kHeartbeat = 200;

}  // namespace

void World::StartCoordinator(int workers) {
  calls_.clear();
  const auto heartbeat = std::chrono::milliseconds(static_cast<int>(kHeartbeat));
  job_.emplace(Random(schedule_.job.seed).Fork("job").Bits(next_call_++) | 1,
               server::JobRules{.workers = workers, .description = {.heartbeat = heartbeat}});
  job_->Tick(std::chrono::milliseconds(static_cast<int64_t>(now_)));
}

void World::StartJob(int workers) {
  seats_.clear();
  settled_.reset();
  StartCoordinator(founders_ = workers);
  for (int rank = 0; rank < workers; ++rank) Spawn(rank, workers, Arrival::kFounder);
}

void World::Spawn(int rank, int workers, Arrival arrival) {
  const uint64_t id = next_process_++;
  Application application;
  application.member = {.rank = rank,
                        .address = absl::StrCat("10.0.0.", dice_.Between(1, 2), ":1")};
  application.arrival = arrival;
  application.workers = workers;
  if (schedule_.has_checkpoints) application.checkpoint_folder = "/saved";
  seats_[id] = {.process = std::make_unique<Process>(*this, id, application),
                .frozen_until = now_ + (arrival == Arrival::kFounder ? 0 : 100 * dice_.Uniform()),
                .pace = dice_.Chance(0.2) ? 5.0 : 1.0};
  GiveTurn(id);
}

void World::DropCall(uint64_t process, double noticed_after) {
  At(now_ + noticed_after, [this, call = std::exchange(seats_.at(process).call, 0)] {
    if (calls_.erase(call) > 0) job_->Disconnect(call);
    return absl::OkStatus();
  });
  AtProcess(now_ + noticed_after * dice_.Uniform(), process, [](Process& own) {
    own.LoseCoordinator();
    return absl::OkStatus();
  });
}

void World::Kill(uint64_t process) {
  HangUp(process, seats_.at(process).process->epoch());
  DropCall(process, Latency());
  seats_.erase(process);
  if (seats_.empty()) Spawn(0, founders_, Arrival::kReplacement);
}

void World::NoteBatch(int64_t batch) {
  std::erase_if(faults_, [&](const Fault& fault) {
    if (fault.batch != batch) return false;
    At(now_ + fault.delay, [this, kind = fault.kind] { return Strike(kind); });
    return true;
  });
}

absl::Status World::Strike(FaultKind kind) {
  const auto pick = [&] {
    return std::next(seats_.begin(), dice_.Between(0, static_cast<int>(seats_.size()) - 1))->first;
  };
  const uint64_t victim = pick();
  Seat& seat = seats_.at(victim);
  const int rank = seat.process->application().member.rank;
  // A loss before the job has begun ends it, and so does a coordinator's before any has heard.
  const auto has_begun = [](const auto& each) {
    const Process& process = *each.second.process;
    return process.HasSeen(1) || process.application().arrival != Arrival::kFounder;
  };
  const auto was_member = [](const auto& each) { return each.second.process->HasSeen(1); };
  if (!std::ranges::all_of(seats_, has_begun)) return absl::OkStatus();
  if (kind == FaultKind::kRestartCoordinator && std::ranges::none_of(seats_, was_member)) return {};
  // So does a pair that is cut before all have once connected.
  if (kind == FaultKind::kCutPair && !job_->has_connected()) return {};
  ++census_.landed[kind];
  switch (kind) {
    case FaultKind::kKillTwo:
    case FaultKind::kKill:
      Kill(victim);
      if (kind == FaultKind::kKillTwo) Kill(pick());
      if (dice_.Chance(0.7)) Spawn(rank, founders_, Arrival::kReplacement);
      break;
    case FaultKind::kFreeze:
      seat.frozen_until = std::max(seat.frozen_until, now_ + 3 * kHeartbeat * dice_.Uniform());
      if (seat.frozen_until > now_ + kHeartbeat) DropCall(victim, kHeartbeat);
      break;
    case FaultKind::kPartition:
      seat.isolated_until = now_ + kHeartbeat * (1 + 2 * dice_.Uniform());
      DropCall(victim, kHeartbeat);
      break;
    case FaultKind::kCutPair:
      if (const uint64_t other = pick(); other != victim) {
        cuts_.insert(std::minmax(victim, other));
        for (const auto& [one, lost] : {std::pair(victim, other), std::pair(other, victim)}) {
          AtProcess(now_ + kHeartbeat, one, [lost = lost](Process& own) {
            own.LosePeer(lost, own.epoch());
            return absl::OkStatus();
          });
        }
      }
      break;
    case FaultKind::kJoin:
      for (int count = dice_.Between(1, 3); count > 0; --count) Spawn(count, 4, Arrival::kExtra);
      break;
    case FaultKind::kDepart:
      for (const uint64_t each : {victim, pick()}) {
        seats_.at(each).process->Depart();
        GiveTurn(each);
      }
      break;
    case FaultKind::kRestartCoordinator:
      // It may not wait for a frozen holder, or hear of a snapshot that nobody has heard of.
      settled_.reset();
      StartCoordinator(founders_);
      for (const auto& [id, each] : seats_) DropCall(id, Latency());
      break;
    case FaultKind::kFreezeCoordinator:
      for (const auto& [id, each] : seats_) DropCall(id, Latency());
      break;
    case FaultKind::kKillJob:
      StartJob(dice_.Between(1, 5));
      break;
    case FaultKind::kStopJob:
      job_->Stop();
      break;
    case FaultKind::kFullDisk:
      seat.process->FailBlobs(dice_.Between(1, 4));
      break;
  }
  return absl::OkStatus();
}

std::string World::NewestCheckpoint() {
  if (disk_.empty()) return "";
  ++census_.from_checkpoint;
  return absl::StrCat(disk_.size() - 1);
}

void World::WriteCheckpoint(uint64_t process, const absl::StatusOr<WholeSnapshot>& snapshot,
                            const std::function<void(const absl::Status&)>& then) {
  AtProcess(now_ + 30 * dice_.Uniform(), process, [=, this](Process&) {
    if (snapshot.ok() && writer_ == process) {
      std::vector<float> floats(snapshot->floats());
      RETURN_IF_ERROR(snapshot->Read(0, floats));
      disk_.push_back({snapshot->bookmark(), std::make_shared<VectorBlob>(std::move(floats))});
    }
    then(snapshot.status());
    return absl::OkStatus();
  });
}

}  // namespace peertrain::test
