#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "launch/console.h"
#include "launch/keeper.h"
#include "launch/relay.h"

namespace peertrain::server {

// Takes in what happens to a launcher: its workers' output and ends, and signals.
class EventLoop {
 public:
  using Clock = std::chrono::steady_clock;

  // `signals` is a signalfd.
  EventLoop(Keeper& keeper, int signals, std::function<void(const WorkerEnd&)> on_worker_end);

  // `done` is asked after each event, and often enough between them to watch the job with.
  void RunUntil(const std::function<bool()>& done, std::optional<Clock::duration> limit = {});

  Console& console() { return console_; }
  Relay& relay() { return relay_; }

  // The first that told us to stop, or 0. SIGPIPE stands for a stdout that has lost its reader.
  int signal() const { return signal_; }
  int signal_count() const { return signal_count_; }
  // Whether a later one has asked not to wait for anything.
  bool urgent() const { return urgent_; }
  bool keeper_gone() const { return keeper_gone_; }

 private:
  void RunOnce(Clock::duration limit);
  void TakeSignal();

  Keeper& keeper_;
  const int signals_;
  const std::function<void(const WorkerEnd&)> on_worker_end_;
  Console console_;
  Relay relay_;

  int signal_ = 0;
  int signal_count_ = 0;
  bool urgent_ = false;
  bool keeper_gone_ = false;
};

}  // namespace peertrain::server
