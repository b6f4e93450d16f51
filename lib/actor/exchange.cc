#include "actor/exchange.h"

#include <algorithm>
#include <utility>

#include "actor/device_status.h"
#include "base/spin.h"
#include "base/status.h"

namespace peertrain {

void Exchange::Start(std::unique_ptr<Transport> transport, const Membership& membership, int rank,
                     const Device& device) {
  const std::lock_guard lock(mutex_);
  device_ = &device;
  transport_ = std::move(transport);
  disconnecting_ = false;
  connected_.assign(membership.members.size(), false);
  connected_[rank] = true;
  failed_calls_.clear();
  if (!device.is_host() && membership.members.size() > 1) {
    courier_ = std::make_unique<Courier>(*transport_, [this] { ReportDeviceFailure(); });
  }
  transport_->Connect(
      membership, rank,
      {.connected =
           [this](int peer) {
             const std::lock_guard connecting(mutex_);
             connected_[peer] = true;
             changed_.notify_all();
           },
       .received = [this](std::vector<Message> messages) { Receive(std::move(messages)); },
       .lost = [this](int peer, const absl::Status& cause) { Lose(peer, cause); }});
}

void Exchange::Adopt(std::unique_ptr<Participant> participant) {
  participant->shared().owner().OnCut([this](uint32_t serial) { CutLocked(serial); });
  const std::lock_guard lock(mutex_);
  participant_ = std::move(participant);
}

void Exchange::Disconnect() {
  std::unique_lock lock(mutex_);
  disconnecting_ = true;
  std::unique_ptr<Transport> transport = std::move(transport_);
  // Both wait for threads that may need the lock.
  lock.unlock();
  if (courier_ != nullptr) courier_->Stop();
  transport.reset();
  courier_.reset();
}

void Exchange::Clear() {
  const std::lock_guard lock(mutex_);
  participant_.reset();
  device_ = nullptr;
  lost_peer_.reset();
  meter_.reset();
}

void Exchange::UpdateSnapshots(const std::function<void(Snapshotter&)>& action) {
  std::unique_lock lock(mutex_);
  action(snapshotter_);
  Flush(lock, Urgency::kNow);
}

void Exchange::Cut(uint32_t serial) {
  UpdateSnapshots([&](Snapshotter&) { CutLocked(serial); });
}

void Exchange::CutLocked(uint32_t serial) {
  const Clock::time_point began = Clock::now();
  snapshotter_.Cut(serial, participant_->shared());
  meter_.emplace(began).AddWork(Clock::now() - began);
}

void Exchange::Update(Urgency urgency, const std::function<void(Participant&)>& action) {
  std::unique_lock lock(mutex_);
  action(*participant_);
  Flush(lock, urgency);
}

void Exchange::Receive(std::vector<Message> messages) {
  std::unique_lock lock(mutex_);
  if (disconnecting_) return;
  for (Message& message : messages) {
    absl::Status status = absl::InternalError("a peer's message came before the epoch had begun");
    if (const Payload* payload = meter_ ? PayloadOf(message.body) : nullptr) {
      meter_->AddTraffic(payload->bytes(), IsForVault(message.body));
    }
    if (IsForVault(message.body)) {
      const Clock::time_point began = Clock::now();
      status = snapshotter_.vault().Receive(std::move(message));
      if (meter_) meter_->AddWork(Clock::now() - began);
    } else if (participant_ != nullptr) {
      status = participant_->shared().Receive(std::move(message));
    }
    if (!status.ok() && !lost_peer_) lost_peer_ = std::string(status.message());
  }
  Flush(lock, Urgency::kNow);
  const bool wake = awaited_ != nullptr && WaitIsOver();
  if (wake) wait_over_ = true;
  lock.unlock();
  if (wake) changed_.notify_all();
  ReportDeviceFailure();
}

void Exchange::Flush(std::unique_lock<std::mutex>& lock, Urgency urgency) {
  while (!disconnecting_) {
    std::vector<Message> outgoing;
    if (participant_ != nullptr) outgoing = participant_->shared().TakeOutgoing();
    messages_sent_ += std::ssize(outgoing);
    for (const Message& message : outgoing) {
      const Payload* payload = PayloadOf(message.body);
      if (payload != nullptr) payload_bytes_sent_ += payload->bytes();
    }
    for (Message& message : snapshotter_.vault().TakeOutgoing()) {
      outgoing.push_back(std::move(message));
      urgency = Urgency::kNow;
    }
    if (meter_ && snapshotter_.copied()) {
      snapshot_seconds_ = meter_->SecondsAt(Clock::now());
      meter_.reset();
    }
    if (!outgoing.empty()) {
      Transport* transport = transport_.get();
      lock.unlock();
      if (courier_ != nullptr) {
        courier_->Send(std::move(outgoing), urgency);
      } else {
        transport->Send(std::move(outgoing), urgency);
      }
      lock.lock();
    }
    if (disconnecting_ || participant_ == nullptr || !participant_->shared().DeliverOwn()) return;
    // What the owner sends in reply to its own worker is not followed by a seal.
    urgency = Urgency::kNow;
  }
}

void Exchange::ReportDeviceFailure() {
  const absl::Status failure = StatusOfDevice(*device_);
  if (failure.ok() || device_failure_reported_.exchange(true)) return;
  on_device_failure_(failure);
  Wake();
}

void Exchange::Spin(std::unique_lock<std::mutex>& lock) {
  wait_over_ = false;
  Transport* transport = transport_.get();
  lock.unlock();
  SpinUntil([&] {
    transport->Poll();
    return wait_over_.load();
  });
  lock.lock();
}

bool Exchange::WaitIsOver() {
  return woken_ || lost_peer_ || (participant_ != nullptr && !participant_->halted().ok()) ||
         awaited_({participant_.get(), snapshotter_, connected_});
}

bool Exchange::Wait(Condition done, std::chrono::milliseconds limit, bool spin_first) {
  std::unique_lock lock(mutex_);
  awaited_ = done;
  if (spin_first && !WaitIsOver()) Spin(lock);
  if (!WaitIsOver()) changed_.wait_for(lock, limit, [&] { return WaitIsOver(); });
  awaited_ = nullptr;
  woken_ = false;
  return done({participant_.get(), snapshotter_, connected_});
}

// Without the lock: the link's thread must answer heartbeats while a long step or snapshot holds
// it. A wake-up that is missed only lets a wait run to its limit.
void Exchange::Wake() {
  woken_ = true;
  wait_over_ = true;
  changed_.notify_all();
}

void Exchange::Lose(int rank, const absl::Status& cause) {
  const std::lock_guard lock(mutex_);
  // One that never connected is reported as out of reach, when its time is up.
  if (!connected_[rank]) return failed_calls_.push_back(rank);
  if (lost_peer_) return;
  lost_peer_ = absl::StrCat("the connection with rank ", rank, " broke: ", cause.message());
  wait_over_ = true;
  changed_.notify_all();
}

absl::Status Exchange::failure() const {
  const std::lock_guard lock(mutex_);
  if (participant_ == nullptr) return absl::OkStatus();
  RETURN_IF_ERROR(StatusOfDevice(*device_));
  return participant_->halted();
}

std::optional<std::string> Exchange::lost_peer() const {
  const std::lock_guard lock(mutex_);
  return lost_peer_;
}

std::vector<int> Exchange::failed_calls() const {
  const std::lock_guard lock(mutex_);
  return failed_calls_;
}

std::vector<int> Exchange::unconnected() const {
  const std::lock_guard lock(mutex_);
  std::vector<int> ranks;
  for (int rank = 0; rank < connected_.size(); ++rank) {
    if (!connected_[rank]) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace peertrain
