// How an Actor enters an epoch: the first, and each after a worker has come or gone.

#include <algorithm>
#include <utility>

#include "actor/actor.h"
#include "actor/device_status.h"
#include "actor/job_setup.h"
#include "base/status.h"
#include "transport/awake_timer.h"

namespace peertrain {
namespace {

using namespace std::chrono_literals;

std::string DescribeRestart(const Membership& membership, const Restart& restart, bool iterator) {
  const std::string where =
      restart.states.empty()
          ? "the very start, since it has no whole snapshot or checkpoint"
          : absl::StrCat("batch ", restart.batches,
                         membership.origin ? "" : " of its checkpoint, since no snapshot is whole");
  return absl::StrCat(membership.cause.empty() ? "the workers have regrouped" : membership.cause,
                      "; the job goes on with ", CountWorkers(restart.workers), " from ", where,
                      iterator ? ". The data of later batches, and the rest of a lost worker's, "
                                 "is lost unless the program takes it up again"
                               : "");
}

}  // namespace

absl::Status Actor::Regroup() {
  absl::Status status;
  do {
    status = EnterEpoch();
    if (IsRollback(status)) cause_ = CauseOfRollback(status);
  } while (IsRollback(status));
  return status;
}

void Actor::LeaveEpoch() {
  protection_.End();
  if (time_.started()) time_.Enter(Phase::kWait);
  exchange_.Disconnect();
  state_ = State::kBetweenTasks;
  prefetched_.reset();
  prefetched_tables_.clear();
  misuse_ = absl::OkStatus();
  in_meeting_ = stop_ = interrupted_ = attempting_ = false;
  if (!std::exchange(device_is_used_, false)) return;
  exchange_.Clear();
  // A GPU's memory is reserved once, for one shard plan.
  device_.reset();
  device_ = MakeDevice();
}

absl::StatusOr<Membership> Actor::Apply() {
  exchange_.UpdateSnapshots(
      [&](Snapshotter& snapshotter) { application_.past = snapshotter.past(); });
  if (application_.past) {
    application_.past->cause = cause_;
    application_.past->unreachable = std::exchange(unreachable_, {});
  }
  const bool founding = placement_.arrival == Arrival::kFounder && !application_.past;
  const bool alone = placement_.coordinator.empty();
  const std::chrono::milliseconds join_timeout =
      placement_.join_timeout.value_or(options_.join_timeout);
  ASSIGN_OR_RETURN(
      Access access,
      coordinator_->Reach(application_.past ? options_.recovery.reconnect_timeout : join_timeout));
  access.connections = std::max(placement_.workers, layout_.workers) - 1;
  job_name_ =
      alone ? absl::StrCat(application_.member.process) : JobName(access, placement_.coordinator);
  if (founding && placement_.rank == 0) RETURN_IF_ERROR(checkpointer_.Claim(job_name_));
  ASSIGN_OR_RETURN(
      std::unique_ptr<Transport> transport,
      alone ? MakeSoloTransport() : MakeGrpcTransport(placement_.shared_memory, access));
  application_.member.address = transport->address();
  // A running job's workers may be in the middle of a long batch or pause.
  ASSIGN_OR_RETURN(Membership membership,
                   coordinator_->Join(application_, founding ? join_timeout : options_.timeout));

  const auto own =
      std::ranges::find(membership.members, application_.member.process, &Member::process);
  layout_ = LayOutJob(options_, application_.heritage.batches_per_update, own->rank,
                      static_cast<int>(membership.members.size()));
  layout_.job = membership.job;
  layout_.epoch = membership.epoch;
  collectives_.emplace(*coordinator_, layout_.rank, layout_.workers, options_.timeout);
  const ParticipantSpec spec(layout_, model_.params(), rule_, OuterRule(options_));
  exchange_.UpdateSnapshots([&](Snapshotter& snapshotter) {
    snapshotter.Enter(membership, layout_.rank, spec.shared.plan, spec.shared.rule);
  });
  if (layout_.workers == 1) transport = MakeSoloTransport();
  device_is_used_ = true;
  exchange_.Start(std::move(transport), membership, layout_.rank, *device_);
  return membership;
}

absl::StatusOr<std::optional<Bookmark>> Actor::AgreeOnOrigin(const Membership& membership) {
  RETURN_IF_ERROR(checkpointer_.Enter(membership, layout_.rank, job_name_));
  if (membership.origin) return std::optional(membership.origin->bookmark);
  std::optional<Checkpoint> checkpoint;
  if (layout_.rank == 0) {
    int64_t floats = 0;
    exchange_.UpdateSnapshots([&](Snapshotter& each) { floats = each.layout().floats(); });
    ASSIGN_OR_RETURN(checkpoint, checkpointer_.Find(membership, floats));
  }
  const bool has_floats = checkpoint && checkpoint->header.floats > 0;
  if (has_floats) {
    exchange_.UpdateSnapshots([&](Snapshotter& each) { each.OfferCheckpoint(checkpoint->floats); });
  }
  ASSIGN_OR_RETURN(
      const auto offers,
      collectives_->Gather("the start of Join",
                           has_floats ? EncodeBookmark(checkpoint->header.bookmark) : ""));
  if (!offers.front().empty()) return DecodeBookmark(offers.front());
  if (layout_.rank == 0 && !application_.checkpoint_folder.empty() && !checkpoint) {
    checkpointer_.StartWriting(std::nullopt);
  }
  return std::optional<Bookmark>();
}

absl::Status Actor::AwaitPeers(const Membership& membership) {
  const auto all_connected = [](const Exchange::State& state) {
    return std::ranges::count(state.connected, false) == 0;
  };
  // The coordinator gives up a frozen peer sooner than this.
  const std::chrono::milliseconds patience =
      2 * placement_.heartbeat + CrowdAllowance(layout_.workers - 1);
  // At the job's start, a failed call is the network's fault, unless the epoch ends meanwhile.
  constexpr auto kAfterFailedCall = 1s;
  const bool founding = !joined_ && placement_.arrival == Arrival::kFounder;
  std::optional<AwakeTimer> since_failure;
  for (AwakeTimer timer; !exchange_.Wait(all_connected, 100ms, /*spin_first=*/false);) {
    RETURN_IF_ERROR(TendPeers());
    const std::vector<int> failed = exchange_.failed_calls();
    if (founding && !failed.empty() && !since_failure) since_failure.emplace();
    const bool is_known = since_failure && since_failure->HasRun(kAfterFailedCall);
    if (!is_known && !timer.HasRun(patience)) continue;
    for (const int rank : is_known ? std::vector{failed.front()} : exchange_.unconnected()) {
      unreachable_.push_back(membership.members[rank].process);
      coordinator_->EndEpoch(absl::StrCat("rank ", layout_.rank, " cannot reach rank ", rank,
                                          " at ", membership.members[rank].address));
    }
    RETURN_IF_ERROR(coordinator_->Listen());
  }
  return absl::OkStatus();
}

absl::Status Actor::Restore(Node& node) {
  exchange_.UpdateSnapshots([](Snapshotter& snapshotter) { snapshotter.StartRestore(); });
  RETURN_IF_ERROR(Await([](const Exchange::State& state) { return state.snapshotter.restored(); },
                        [](Participant&) { return std::string("its part of a snapshot"); }));
  absl::Status loaded;
  exchange_.UpdateSnapshots([&](Snapshotter& snapshotter) { loaded = snapshotter.Load(node); });
  return loaded;
}

absl::Status Actor::EnterEpoch() {
  RETURN_IF_ERROR(StatusOfDevice(*device_));
  LeaveEpoch();
  ASSIGN_OR_RETURN(const Membership membership, Apply());
  if (options_.recovery.leave_on_signal && !signals_) signals_.emplace();
  ASSIGN_OR_RETURN(std::optional<Bookmark> origin, AgreeOnOrigin(membership));
  RETURN_IF_ERROR(AwaitPeers(membership));

  if (origin) layout_.StartFrom(origin->progress);
  const ParticipantSpec spec(layout_, model_.params(), rule_, OuterRule(options_));
  RETURN_IF_ERROR(ReserveMemory(*device_, options_.device.name(), spec));
  // No peer sends it anything before the barrier below, so it is filled without the lock.
  auto participant = std::make_unique<Participant>(spec, *device_);
  Node& node = participant->shared();
  participant->OnStep([this](bool begins) { time_.NoteStep(begins); });
  time_.KeepSpans(membership.traced);
  exchange_.Adopt(std::move(participant));
  RETURN_IF_ERROR(origin ? Restore(node) : Initialize(node));
  // The lock's release shows those writes to the transport's threads.
  exchange_.Access([](Participant&) {});
  RETURN_IF_ERROR(StatusOfDevice(*device_));
  // What the last epoch left may now be in one place only.
  if (origin && layout_.workers > 1) exchange_.Cut(1);
  RETURN_IF_ERROR(collectives_->Gather("the end of Join", "").status());

  TakePlaces(membership, node.plan());
  agenda_ = Agenda(layout_, origin ? origin->paused_at : 0);
  next_batch_ = layout_.FirstBatchOf(layout_.rank);
  pause_stats_ = layout_.start.stats;
  careful_until_ = std::chrono::steady_clock::now() + (layout_.iterator ? 0ms : membership.careful);
  RETURN_IF_ERROR(TellOfRestart(membership, std::move(origin)));
  protection_.Begin(layout_.rank, layout_.workers, /*after_loss=*/membership.careful > 0ms);
  Prepare(NextTask(), {});
  time_.Enter(Phase::kData);
  SendPulse();
  return absl::OkStatus();
}

void Actor::TakePlaces(const Membership& membership, const ShardPlan& plan) {
  plan_ = &plan;
  owners_.clear();
  for (int index = 0; index < model_.params().size(); ++index)
    owners_.push_back(plan.OwnersOf(index));
  workers_.clear();
  for (const Member& member : membership.members) {
    workers_.push_back({.rank = member.rank,
                        .host = member.host,
                        .device = member.device,
                        .threads = member.threads,
                        .shard_bytes = plan.shard(member.rank).values * int64_t{sizeof(float)}});
  }
}

absl::Status Actor::TellOfRestart(const Membership& membership, std::optional<Bookmark> origin) {
  Restart restart{
      .batches = layout_.start.position, .rank = layout_.rank, .workers = layout_.workers};
  if (origin) restart.states = std::move(origin->states);
  if (membership.origin) {
    const std::vector<uint64_t>& processes = membership.origin->processes;
    const auto own = std::ranges::find(processes, application_.member.process);
    if (own != processes.end()) restart.former_rank = static_cast<int>(own - processes.begin());
  }
  if (options_.warn && layout_.rank == 0 && membership.epoch > 1) {
    options_.warn(DescribeRestart(membership, restart, layout_.iterator));
  }
  const bool is_restart = joined_ || origin || placement_.arrival != Arrival::kFounder;
  if (!is_restart || !options_.recovery.restore) return absl::OkStatus();
  return options_.recovery.restore(restart);
}

absl::Status Actor::Initialize(Node& node) {
  if (!options_.initialize_on_rank_zero) return node.Initialize(model_.params(), options_.seed);
  for (int index = 0; index < model_.params().size(); ++index) {
    const auto fill = [&](int64_t offset, std::span<float> slice) {
      return InitialValues(model_.params()[index], options_.seed, offset, slice);
    };
    RETURN_IF_ERROR(Spread({index}, 0, fill, [&](int64_t offset, std::span<const float> slice) {
      node.Assign(index, offset, slice);
    }));
  }
  return absl::OkStatus();
}

}  // namespace peertrain
