#include "protocol/snapshotter.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "base/status.h"

namespace peertrain {
namespace {

// A checkpoint stands in the vault as a snapshot of one part, under this serial.
constexpr uint32_t kCheckpointSerial = 0;

// Containers and network namespaces may share a host's name, but not its address.
std::string MachineOf(const Member& member) {
  return member.host + " " + member.address.substr(0, member.address.rfind(':'));
}

}  // namespace

std::vector<int> Guardians(const std::vector<Member>& members) {
  const int workers = static_cast<int>(members.size());
  std::map<std::string, int> numbers;
  std::vector<int> machines;
  machines.reserve(workers);
  for (const Member& member : members) {
    machines.push_back(numbers.emplace(MachineOf(member), numbers.size()).first->second);
  }
  std::vector<int> guardians(workers), wards(workers);
  for (int rank = 0; rank < workers; ++rank) {
    const auto drawback = [&](int other) {
      return std::pair(machines[other] == machines[rank], wards[other]);
    };
    int best = (rank + 1) % workers;
    for (int step = 2; step < workers; ++step) {
      if (const int other = (rank + step) % workers; drawback(other) < drawback(best)) best = other;
    }
    guardians[rank] = best;
    ++wards[best];
  }
  return guardians;
}

absl::Status WholeSnapshot::Read(int64_t offset, std::span<float> floats) const {
  for (const auto& [part, range] : layout_->Find({offset, std::ssize(floats)})) {
    RETURN_IF_ERROR(parts_[part]->Read(range.offset, floats.first(range.size)));
    floats = floats.subspan(range.size);
  }
  return absl::OkStatus();
}

std::optional<Past> Snapshotter::past() const {
  if (membership_.members.empty()) return std::nullopt;
  return Past{.job = membership_.job,
              .epoch = membership_.epoch,
              .workers = static_cast<int>(membership_.members.size()),
              .home = membership_.members.front().host,
              .manifest = manifest_,
              .holdings = vault_.holdings()};
}

void Snapshotter::Enter(const Membership& membership, int rank, const ShardPlan& plan,
                        const UpdateRule& rule) {
  membership_ = membership;
  rank_ = rank;
  manifest_ = membership.origin;
  guardians_ = Guardians(membership.members);
  layout_ = std::make_shared<const SnapshotLayout>(plan, rule);
  origin_layout_.reset();
  if (manifest_) {
    origin_layout_.emplace(plan.ForWorkers(static_cast<int>(manifest_->processes.size())), rule);
  }
  restoring_.reset();
  pending_.reset();
  settled_ = 0;
  gathering_.clear();
  vault_.Enter(membership, rank);
  vault_.DropIf([&](uint64_t snapshot) { return !manifest_ || snapshot != manifest_->id; });
}

void Snapshotter::OfferCheckpoint(std::shared_ptr<Blob> floats) {
  vault_.Put({IdOf(kCheckpointSerial), 0}, std::move(floats));
}

void Snapshotter::StartRestore() {
  std::vector<Extent> extents;
  for (const Range& range : layout_->NeedsOf(rank_)) {
    const std::vector<Extent> found =
        origin_layout_ ? origin_layout_->Find(range) : std::vector<Extent>{{0, range}};
    extents.insert(extents.end(), found.begin(), found.end());
  }
  restoring_ = manifest_ ? vault_.Fetch(manifest_->id, extents, membership_.holders)
                         : vault_.Fetch(IdOf(kCheckpointSerial), extents, {0});
}

absl::Status Snapshotter::Load(Node& node) {
  const std::shared_ptr<const Transfer> transfer = std::exchange(restoring_, nullptr);
  RETURN_IF_ERROR(transfer->status);
  return node.Load(*transfer->blob);
}

std::shared_ptr<const Transfer> Snapshotter::FetchPart(uint64_t snapshot, int part) {
  if (std::shared_ptr<Blob> own = vault_.Find({snapshot, part})) {
    return std::make_shared<const Transfer>(Transfer{.blob = std::move(own)});
  }
  std::vector<int> owners(guardians_.size());
  std::iota(owners.begin(), owners.end(), 0);
  return vault_.Fetch(snapshot, {{part, {0, layout_->FloatsOf(part)}}}, owners);
}

void Snapshotter::Cut(uint32_t serial, Node& node) {
  // Another worker's failure has settled it already.
  if (serial <= settled_) return;
  pending_ = {.serial = serial, .progress = node.owner().progress()};
  const absl::StatusOr<std::shared_ptr<Blob>> part = vault_.Allocate(layout_->FloatsOf(rank_));
  pending_->status = part.ok() ? node.Save(**part) : part.status();
  if (!pending_->status.ok()) return;
  vault_.Put({IdOf(serial), rank_}, *part);
  for (int ward = 0; ward < guardians_.size(); ++ward) {
    if (guardians_[ward] == rank_) pending_->copies[ward] = FetchPart(IdOf(serial), ward);
  }
}

void Snapshotter::SetState(std::string state, int64_t paused_at) {
  pending_->state = std::move(state);
  pending_->paused_at = paused_at;
}

bool Snapshotter::copied() const {
  return pending_ && std::ranges::all_of(pending_->copies,
                                         [](const auto& copy) { return copy.second->over(); });
}

std::optional<Held> Snapshotter::TakeReport() {
  if (!copied() || pending_->reported || !pending_->state || pending_->serial != settled_ + 1 ||
      gathering()) {
    return std::nullopt;
  }
  pending_->reported = true;
  for (const auto& [part, copy] : pending_->copies) {
    pending_->status.Update(copy->status);
    if (copy->status.ok()) vault_.Put({IdOf(pending_->serial), part}, copy->blob);
  }
  return Held{.serial = pending_->serial,
              .status = pending_->status,
              .bookmark = {pending_->progress, pending_->paused_at, {*pending_->state}}};
}

void Snapshotter::Settle(const Settlement& settlement) {
  settled_ = settlement.serial;
  if (settlement.manifest) manifest_ = settlement.manifest;
  // A peer that heard of this first may have had the next one cut by now.
  if (pending_ && pending_->serial <= settled_) pending_.reset();
  vault_.DropIf([&](uint64_t snapshot) {
    const bool later = snapshot - IdOf(settled_ + 1) < uint64_t{1} << 31;
    return !later && (!manifest_ || snapshot != manifest_->id);
  });
}

void Snapshotter::StartGather() {
  for (int part = 0; part < guardians_.size(); ++part) {
    gathering_.push_back(FetchPart(manifest_->id, part));
  }
}

std::optional<absl::StatusOr<WholeSnapshot>> Snapshotter::TakeGathered() {
  if (!gathering() || !std::ranges::all_of(gathering_, &Transfer::over)) return std::nullopt;
  std::vector<std::shared_ptr<Blob>> parts;
  for (const std::shared_ptr<const Transfer>& transfer : std::exchange(gathering_, {})) {
    if (!transfer->status.ok()) return transfer->status;
    parts.push_back(transfer->blob);
  }
  return WholeSnapshot(layout_, manifest_->bookmark, std::move(parts));
}

}  // namespace peertrain
