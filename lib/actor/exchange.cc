#include "actor/exchange.h"

#include <algorithm>
#include <utility>

#include "actor/device_status.h"
#include "base/spin.h"
#include "base/status.h"
#include "transport/wait_awake.h"

namespace peertrain {
namespace {

// A closed connection says who is gone. The coordinator, given a moment, says why.
constexpr std::chrono::seconds kWaitForCause{2};

}  // namespace

absl::Status Exchange::Start(std::unique_ptr<Node> node, std::unique_ptr<Transport> transport,
                             const Membership& membership, std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  node_ = std::move(node);
  transport_ = std::move(transport);
  const int rank = node_->layout().rank;
  connected_.assign(membership.members.size(), false);
  connected_[rank] = true;
  if (!device_.is_host() && membership.members.size() > 1) {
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

  const auto missing = [&] {
    return std::find(connected_.begin(), connected_.end(), false) - connected_.begin();
  };
  return Wait(
      lock, timeout, [&] { return missing() == connected_.size(); },
      [&] {
        return absl::StrCat("a connection with rank ", missing(), " at ",
                            membership.members[missing()].address);
      });
}

void Exchange::Update(Urgency urgency, const std::function<void(Node&)>& action) {
  std::unique_lock lock(mutex_);
  action(*node_);
  Flush(lock, urgency);
}

void Exchange::Receive(std::vector<Message> messages) {
  std::unique_lock lock(mutex_);
  if (disconnecting_) return;
  for (Message& message : messages) failure_.Update(node_->Receive(std::move(message)));
  Flush(lock, Urgency::kNow);
  const bool wake = node_->ready() || !failure_.ok() || !node_->owner().halted().ok();
  if (wake) wait_over_ = true;
  lock.unlock();
  if (wake) changed_.notify_all();
  ReportDeviceFailure();
}

void Exchange::Flush(std::unique_lock<std::mutex>& lock, Urgency urgency) {
  do {
    if (std::vector<Message> outgoing = node_->TakeOutgoing(); !outgoing.empty()) {
      Transport* transport = transport_.get();
      lock.unlock();
      Send(*transport, std::move(outgoing), urgency);
      lock.lock();
    }
    // What the owner sends in reply to its own worker is not followed by a seal.
    urgency = Urgency::kNow;
  } while (!disconnecting_ && node_->DeliverOwn());
}

// A gradient on a GPU waits for backward, so it goes to the courier. Values wait only for the
// optimizer, and must not queue behind it: their wait is here, after all else has gone.
void Exchange::Send(Transport& transport, std::vector<Message> messages, Urgency urgency) {
  if (courier_ == nullptr) return transport.Send(std::move(messages), urgency);
  std::vector<Message> ready;
  std::vector<Message> answers;
  for (Message& message : messages) {
    if (FenceOf(message) == nullptr) {
      ready.push_back(std::move(message));
    } else if (std::holds_alternative<Gradient>(message.body)) {
      courier_->Post(std::move(message));
    } else {
      answers.push_back(std::move(message));
    }
  }
  transport.Send(std::move(ready), urgency);
  for (Message& answer : answers) {
    if (!SendAfterFence(transport, std::move(answer))) return ReportDeviceFailure();
  }
}

void Exchange::ReportDeviceFailure() {
  const absl::Status failure = StatusOfDevice(device_);
  if (failure.ok() || device_failure_reported_.exchange(true)) return;
  on_device_failure_(failure);
  Fail(failure);
}

void Exchange::Spin(std::unique_lock<std::mutex>& lock) {
  wait_over_ = false;
  lock.unlock();
  SpinUntil([&] { return wait_over_.load(); });
  lock.lock();
}

absl::Status Exchange::BeginWhenReady() {
  std::unique_lock lock(mutex_);
  RETURN_IF_ERROR(StatusOfDevice(device_));
  if (!node_->ready()) Spin(lock);
  const absl::Status& halted = node_->owner().halted();
  const absl::Status waited = Wait(
      lock, timeout_, [&] { return node_->ready() || !halted.ok(); },
      [&] { return node_->DescribeWait(); });
  RETURN_IF_ERROR(halted);
  RETURN_IF_ERROR(waited);
  node_->Begin();
  return StatusOfDevice(device_);
}

absl::Status Exchange::Wait(std::unique_lock<std::mutex>& lock, std::chrono::milliseconds timeout,
                            const std::function<bool()>& done,
                            const std::function<std::string()>& awaited) {
  const auto settled = [&] { return done() || !failure_.ok(); };
  WaitAwake(changed_, lock, timeout, [&] { return settled() || !lost_peer_.ok(); });
  if (!lost_peer_.ok()) changed_.wait_for(lock, kWaitForCause, settled);
  if (settled()) return failure_;
  RETURN_IF_ERROR(lost_peer_);
  return absl::DeadlineExceededError(absl::StrCat(
      "waited ", std::chrono::duration<double>(timeout).count(), " s for ", awaited()));
}

void Exchange::Lose(int rank, const absl::Status& cause) {
  const std::lock_guard lock(mutex_);
  lost_peer_.Update(
      absl::AbortedError(absl::StrCat("rank ", rank, " was lost: ", cause.message())));
  changed_.notify_all();
}

void Exchange::Fail(const absl::Status& cause) {
  const std::lock_guard lock(mutex_);
  failure_.Update(cause);
  changed_.notify_all();
}

void Exchange::Disconnect() {
  std::unique_lock lock(mutex_);
  disconnecting_ = true;
  const std::unique_ptr<Transport> transport = std::move(transport_);
  // Both wait for threads that may need the lock.
  lock.unlock();
  if (courier_ != nullptr) courier_->Stop();
}

}  // namespace peertrain
