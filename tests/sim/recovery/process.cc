#include "sim/recovery/process.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace peertrain::test {
namespace {

using server::CallId;
using server::Job;

// So that a part takes many.
constexpr int64_t kSliceFloats = 97;

}  // namespace

Process::Process(World& world, uint64_t id, Application application)
    : world_(world),
      application_(std::move(application)),
      snapshotter_(Vault(
          [this](int64_t floats) -> absl::StatusOr<std::shared_ptr<Blob>> {
            // A worker that cannot load its shard ends the job, and rightly.
            if (!active_ || failing_blobs_ == 0) return std::make_shared<VectorBlob>(floats);
            --failing_blobs_;
            return absl::ResourceExhaustedError("the disk is full");
          },
          kSliceFloats)),
      device_(world.schedule().job.as_gpu) {
  application_.member.process = id;
}

std::string Process::Describe() const {
  const bool waits = phase_ == Phase::kBetweenTasks && !participant_->ready();
  return absl::StrCat("process ", id(), " in phase ", static_cast<int>(phase_), " of epoch ",
                      epoch_, waits ? " waits for " + participant_->DescribeWait() : "");
}

void Process::Hear(const server::Reply& reply) {
  if (const auto* membership = std::get_if<Membership>(&reply.body)) welcome_ = *membership;
  if (phase_ == Phase::kApplying && !welcome_) return;
  if (const auto* all = std::get_if<server::Gathered>(&reply.body)) gathered_ = all->values.front();
  if (const auto* word = std::get_if<Settlement>(&reply.body)) {
    settlements_.push_back(*word);
    if (!word->manifest) hurried_ = false;
  }
  interrupted_ |= std::holds_alternative<server::Regroup>(reply.body);
  hurried_ |= std::holds_alternative<server::Hurry>(reply.body);
}

void Process::LoseCoordinator() {
  interrupted_ = true;
  told_of_departure_ = false;
}

void Process::LosePeer(uint64_t process, uint32_t epoch) {
  lost_peer_ |=
      epoch == epoch_ && std::ranges::count(membership_.members, process, &Member::process);
}

absl::Status Process::Receive(Message message) {
  if (IsForVault(message.body)) {
    RETURN_IF_ERROR(snapshotter_.vault().Receive(std::move(message)));
  } else if (participant_ == nullptr) {
    return Broken("a message came before its epoch had begun");
  } else {
    RETURN_IF_ERROR(participant_->shared().Receive(std::move(message)));
  }
  return Flush();
}

absl::Status Process::Flush() {
  if (epoch_ == 0) return absl::OkStatus();
  const auto send = [&](std::vector<Message> messages) {
    for (Message& message : messages) {
      const uint64_t to = membership_.members[message.to].process;
      world_.Send(id(), to, std::move(message));
    }
  };
  do {
    if (participant_ != nullptr) send(participant_->shared().TakeOutgoing());
    send(snapshotter_.vault().TakeOutgoing());
  } while (participant_ != nullptr && participant_->shared().DeliverOwn());
  return participant_ != nullptr ? participant_->halted() : absl::OkStatus();
}

absl::StatusOr<bool> Process::Step() {
  const auto standing = [&] { return std::tuple(phase_, round_, batch_); };
  const auto before = standing();
  if (departing_ && latest_epoch_ > 0 && phase_ != Phase::kOutside && !interrupted_ &&
      !std::exchange(told_of_departure_, true)) {
    world_.Tell(id(), [](Job& job, CallId call) { job.Depart(call); });
  }
  RETURN_IF_ERROR(GoOn());
  RETURN_IF_ERROR(Flush());
  return standing() != before;
}

absl::Status Process::GoOn() {
  if (phase_ == Phase::kInBatch) {
    EndBatch();
  } else if (phase_ == Phase::kApplying && welcome_) {
    return Enter();
  } else if (phase_ == Phase::kInRound && gathered_) {
    return std::exchange(after_round_, {})(*std::exchange(gathered_, std::nullopt));
  } else if (phase_ == Phase::kOutside || interrupted_ ||
             (lost_peer_ && phase_ != Phase::kInRound)) {
    Apply();
  } else if (phase_ == Phase::kRestoring) {
    if (!snapshotter_.restored()) return absl::OkStatus();
    RETURN_IF_ERROR(snapshotter_.Load(participant_->shared()));
    if (layout_.workers > 1) snapshotter_.Cut(1, participant_->shared());
    phase_ = Phase::kInRound;
  } else if (active_) {
    Tend();
    const bool held_back = hurried_ && (snapshotter_.next_serial() == 0 || stopping_);
    if (phase_ != Phase::kBetweenTasks || held_back || !participant_->ready()) return {};
    return agenda_->TaskBefore(participant_->next_batch()) == Task::kBatch ? BeginBatch()
                                                                           : BeginPause();
  }
  if (phase_ != Phase::kInRound || after_round_) return absl::OkStatus();
  // Its values are in place.
  Gather("", [this](const std::string&) {
    agenda_.emplace(layout_, origin_ ? origin_->paused_at : 0);
    state_ = origin_ ? origin_->states[id() % origin_->states.size()] : "";
    active_ = true;
    snapshot_at_ = world_.now();
    phase_ = Phase::kBetweenTasks;
    Prepare();
    return absl::OkStatus();
  });
  return absl::OkStatus();
}

void Process::Apply() {
  if (epoch_ != 0) world_.HangUp(id(), std::exchange(epoch_, 0));
  participant_.reset();
  welcome_.reset();
  gathered_.reset();
  settlements_.clear();
  after_round_ = {};
  interrupted_ = hurried_ = lost_peer_ = active_ = stopping_ = false;
  phase_ = Phase::kApplying;
  round_ = 0;
  application_.past = snapshotter_.past();
  if (application_.past) {
    application_.past->unreachable = std::exchange(unreachable_, {});
    if (const auto& bug = world_.schedule().bugs.past) bug(*application_.past);
  }
  world_.Connect(id());
  world_.Tell(id(), [own = application_](Job& job, CallId call) { job.Join(call, own); });
}

absl::Status Process::Enter() {
  membership_ = *std::exchange(welcome_, std::nullopt);
  const std::vector<Member>& members = membership_.members;
  layout_ = world_.LayoutFor(std::ranges::find(members, id(), &Member::process)->rank,
                             static_cast<int>(members.size()));
  layout_.job = membership_.job;
  layout_.epoch = epoch_ = latest_epoch_ = membership_.epoch;
  const ParticipantSpec spec = world_.SpecFor(layout_);
  snapshotter_.Enter(membership_, layout_.rank, spec.shared.plan, spec.shared.rule);
  for (const Member& peer : members) {
    if (world_.IsCut(id(), peer.process)) unreachable_.push_back(peer.process);
  }
  if (!unreachable_.empty()) {
    phase_ = Phase::kOutside;
    return absl::OkStatus();
  }
  if (layout_.rank == 0) world_.BecomeWriter(id());
  if (membership_.origin) return Build("");
  const std::string offer = layout_.rank == 0 ? world_.NewestCheckpoint() : "";
  if (!offer.empty()) snapshotter_.OfferCheckpoint(world_.Checkpoint(offer).floats);
  Gather(offer, [this](const std::string& checkpoint) { return Build(checkpoint); });
  return absl::OkStatus();
}

absl::Status Process::Build(const std::string& checkpoint) {
  origin_.reset();
  if (membership_.origin) origin_ = membership_.origin->bookmark;
  if (!checkpoint.empty()) origin_ = world_.Checkpoint(checkpoint).bookmark;
  if (origin_) layout_.StartFrom(origin_->progress);
  participant_ = std::make_unique<Participant>(world_.SpecFor(layout_), device_);
  Node& node = participant_->shared();
  node.owner().OnCut([this, &node](uint32_t serial) { snapshotter_.Cut(serial, node); });
  phase_ = origin_ ? Phase::kRestoring : Phase::kInRound;
  if (origin_) {
    snapshotter_.StartRestore();
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(node.Initialize(world_.workload().model().params(), kInitialSeed));
  return GoOn();
}

void Process::Gather(const std::string& value,
                     std::function<absl::Status(const std::string&)> then) {
  phase_ = Phase::kInRound;
  after_round_ = std::move(then);
  world_.Tell(id(), [from = From(0), round = ++round_, value](Job& job, CallId call) {
    job.Contribute({call, from.job, from.epoch}, round, value);
  });
}

void Process::Tend() {
  const auto from = From(0);
  for (const Settlement& settlement : std::exchange(settlements_, {})) {
    snapshotter_.Settle(settlement);
    snapshot_at_ = world_.now();
    stopping_ = settlement.last;
    const bool for_checkpoint = world_.schedule().has_checkpoints && settlement.manifest &&
                                (stopping_ || world_.dice().Chance(0.3));
    if (layout_.rank == 0 && for_checkpoint) snapshotter_.StartGather();
  }
  if (const std::optional<absl::StatusOr<WholeSnapshot>> whole = snapshotter_.TakeGathered()) {
    world_.WriteCheckpoint(id(), *whole,
                           [this, from, last = stopping_](const absl::Status& status) {
                             if (!last || epoch_ != from.epoch) return;
                             world_.Tell(id(), [=](Job& job, CallId call) {
                               job.Saved({call, from.job, from.epoch}, status);
                             });
                           });
  }
  // As in Actor::Tend: a snapshot that is cut during a pause lies after it, so the state waits.
  if (snapshotter_.wants_state() && phase_ != Phase::kInRound) {
    snapshotter_.SetState(state_, agenda_->paused_at());
  }
  if (std::optional<Held> held = snapshotter_.TakeReport()) {
    if (const auto& bug = world_.schedule().bugs.report) bug(*held);
    world_.Tell(id(), [=](Job& job, CallId call) {
      job.Hold({call, from.job, from.epoch}, *held);
    });
  }
  const bool due = hurried_ || world_.now() >= snapshot_at_ + world_.schedule().snapshot_every;
  if (due && !stopping_) participant_->shared().RequestSnapshot(snapshotter_.next_serial());
}

void Process::Prepare() {
  const int64_t next = participant_->next_batch();
  const Task task = agenda_->TaskBefore(next);
  participant_->Prepare(task, task == Task::kBatch ? world_.workload().Rows(next) : RowSets());
}

absl::Status Process::BeginBatch() {
  batch_ = participant_->next_batch();
  participant_->Begin();
  phase_ = Phase::kInBatch;
  Prepare();
  world_.NoteBatch(batch_);
  return absl::OkStatus();
}

void Process::EndBatch() {
  const Workload& workload = world_.workload();
  Node& node = participant_->current();
  for (int tensor = static_cast<int>(node.plan().tensors().size()) - 1; tensor >= 0; --tensor) {
    if (!workload.Uses(batch_, tensor)) continue;
    workload.AddGradient(batch_, tensor, node.ValuesOf(tensor), node.pusher().GradientOf(tensor));
  }
  node.pusher().PushRemaining();
  device_.EndTask();
  const BatchResult result = workload.Result(batch_);
  participant_->EndBatch(result.loss, result.weight);
  phase_ = Phase::kBetweenTasks;
}

absl::Status Process::BeginPause() {
  participant_->Begin();
  Node& node = participant_->shared();
  const int64_t batches = node.owner().stats().batches;
  RETURN_IF_ERROR(world_.CheckPause(node, snapshotter_.layout(), state_));
  absl::StrAppend(&state_, batches, " ");
  Gather("", [this, &node, batches](const std::string&) {
    for (const auto& [tensor, offset, values] :
         world_.workload().Assign(static_cast<int>(batches))) {
      node.Assign(tensor, offset, values);
    }
    Gather("", [this](const std::string&) { return EndPause(); });
    return absl::OkStatus();
  });
  return absl::OkStatus();
}

absl::Status Process::EndPause() {
  if (agenda_->last_pause()) {
    phase_ = Phase::kFinished;
    world_.Tell(id(), [](Job& job, CallId call) { job.Leave(call, absl::OkStatus()); });
    return world_.Finish(participant_->shared().owner().stats());
  }
  participant_->EndPause();
  agenda_->PassPause();
  phase_ = Phase::kBetweenTasks;
  Prepare();
  return absl::OkStatus();
}

}  // namespace peertrain::test
