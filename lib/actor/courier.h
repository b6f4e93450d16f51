#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "transport/transport.h"

namespace peertrain {

// Sends a GPU worker's messages, each once its payload has reached the host. Gradients wait for
// that on the courier's thread, so they travel while the GPU goes on with backward.
class Courier {
 public:
  // `on_failure` is called by any thread that finds the device failed, in the place of sending.
  Courier(Transport& transport, std::function<void()> on_failure);
  ~Courier() { Stop(); }

  // As Transport::Send, but it waits for values that are still being copied. Thread-safe.
  void Send(std::vector<Message> messages, Urgency urgency);

  // Its own thread sends nothing after this returns.
  void Stop();

 private:
  void Post(Message message);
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
