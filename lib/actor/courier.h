#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "transport/transport.h"

namespace peertrain {

// Null unless the message has a payload that is still being copied from a GPU.
const Fence* FenceOf(const Message& message);

// Requires a fence. False, with nothing sent, if the device has failed.
[[nodiscard]] bool SendAfterFence(Transport& transport, Message message);

// A thread that sends messages, in order, as their fences are passed. So a gradient travels while
// the GPU goes on with backward, and no thread that has other work waits for it.
class Courier {
 public:
  // Once the device has failed, it calls `on_failure` and ends.
  Courier(Transport& transport, std::function<void()> on_failure);
  ~Courier() { Stop(); }

  // Requires a fence. Thread-safe.
  void Post(Message message);

  // Nothing is sent after this returns, so the transport may go.
  void Stop();

 private:
  void Serve();

  Transport& transport_;
  const std::function<void()> on_failure_;

  // Guards the next three.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Message> queue_;
  bool stopping_ = false;

  std::thread thread_;
};

}  // namespace peertrain
