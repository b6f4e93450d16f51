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

absl::Status Exchange::Start(std::unique_ptr<Participant> participant,
                             std::unique_ptr<Transport> transport, const Membership& membership,
                             std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  participant_ = std::move(participant);
  transport_ = std::move(transport);
  const int rank = participant_->shared().layout().rank;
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

void Exchange::Update(Urgency urgency, const std::function<void(Participant&)>& action) {
  std::unique_lock lock(mutex_);
  action(*participant_);
  Flush(lock, urgency);
}

void Exchange::Receive(std::vector<Message> messages) {
  std::unique_lock lock(mutex_);
  if (disconnecting_) return;
  Node& node = participant_->shared();
  for (Message& message : messages) failure_.Update(node.Receive(std::move(message)));
  Flush(lock, Urgency::kNow);
  const bool wake = awaited_ != nullptr &&
                    (awaited_(*participant_) || !failure_.ok() || !participant_->halted().ok());
  if (wake) wait_over_ = true;
  lock.unlock();
  if (wake) changed_.notify_all();
  ReportDeviceFailure();
}

void Exchange::Flush(std::unique_lock<std::mutex>& lock, Urgency urgency) {
  Node& node = participant_->shared();
  do {
    if (std::vector<Message> outgoing = node.TakeOutgoing(); !outgoing.empty()) {
      for (const Message& message : outgoing) {
        const Payload* payload = PayloadOf(message.body);
        if (payload != nullptr) payload_bytes_sent_ += payload->bytes();
      }
      Transport* transport = transport_.get();
      lock.unlock();
      Send(*transport, std::move(outgoing), urgency);
      lock.lock();
    }
    // What the owner sends in reply to its own worker is not followed by a seal.
    urgency = Urgency::kNow;
  } while (!disconnecting_ && node.DeliverOwn());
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
  Transport* transport = transport_.get();
  lock.unlock();
  SpinUntil([&] {
    transport->Poll();
    return wait_over_.load();
  });
  lock.lock();
}

absl::Status Exchange::Await(Condition done, std::string (*awaited)(Participant&)) {
  std::unique_lock lock(mutex_);
  RETURN_IF_ERROR(StatusOfDevice(device_));
  const auto over = [&] { return done(*participant_) || !participant_->halted().ok(); };
  awaited_ = done;
  if (!over()) Spin(lock);
  // A worker whose data has run out may wait for as long as the others' lasts.
  const Owner& owner = participant_->shared().owner();
  absl::Status waited;
  int64_t batches_before = 0;
  do {
    batches_before = owner.batches_counted();
    waited = Wait(lock, timeout_, over, [&] { return awaited(*participant_); });
  } while (absl::IsDeadlineExceeded(waited) && failure_.ok() &&
           owner.batches_counted() > batches_before);
  awaited_ = nullptr;
  RETURN_IF_ERROR(participant_->halted());
  return waited;
}

absl::Status Exchange::BeginWhenReady() {
  RETURN_IF_ERROR(Await([](Participant& participant) { return participant.ready(); },
                        [](Participant& participant) { return participant.DescribeWait(); }));
  // No message makes a task unready again.
  Access([](Participant& participant) { participant.Begin(); });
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
