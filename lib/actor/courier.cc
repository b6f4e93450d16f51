#include "actor/courier.h"

#include <utility>
#include <vector>

namespace peertrain {
namespace {

// Null unless the message has a payload that is still being copied from a GPU.
const Fence* FenceOf(const Message& message) {
  const Payload* payload = PayloadOf(message.body);
  return payload != nullptr ? payload->fence.get() : nullptr;
}

// Requires a fence. False, with nothing sent, if the device has failed.
[[nodiscard]] bool SendAfterFence(Transport& transport, Message message) {
  if (!std::exchange(PayloadOf(message.body)->fence, nullptr)->Wait()) return false;
  std::vector<Message> messages;
  messages.push_back(std::move(message));
  // The message that it might have waited for, such as its seal, may have gone ahead.
  transport.Send(std::move(messages), Urgency::kNow);
  return true;
}

}  // namespace

Courier::Courier(Transport& transport, std::function<void()> on_failure)
    : transport_(transport), on_failure_(std::move(on_failure)), thread_([this] { Serve(); }) {}

// A gradient waits for backward, so it goes to the thread. Values wait only for the optimizer, and
// must not queue behind it: their wait is here, after all else has gone.
void Courier::Send(std::vector<Message> messages, Urgency urgency) {
  std::vector<Message> ready;
  std::vector<Message> answers;
  for (Message& message : messages) {
    if (FenceOf(message) == nullptr) {
      ready.push_back(std::move(message));
    } else if (std::holds_alternative<Gradient>(message.body)) {
      Post(std::move(message));
    } else {
      answers.push_back(std::move(message));
    }
  }
  transport_.Send(std::move(ready), urgency);
  for (Message& answer : answers) {
    if (!SendAfterFence(transport_, std::move(answer))) return on_failure_();
  }
}

void Courier::Post(Message message) {
  {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(message));
  }
  changed_.notify_one();
}

void Courier::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Courier::Serve() {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    Message message = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    if (!SendAfterFence(transport_, std::move(message))) return on_failure_();
  }
}

}  // namespace peertrain
