#include "launch/event_loop.h"

#include <poll.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <utility>

#include "flags/job_flags.h"

namespace peertrain::server {
namespace {

constexpr std::chrono::milliseconds kTick{100};

}  // namespace

EventLoop::EventLoop(Keeper& keeper, int signals,
                     std::function<void(const WorkerEnd&)> on_worker_end)
    : keeper_(keeper),
      signals_(signals),
      on_worker_end_(std::move(on_worker_end)),
      relay_(keeper.TakeOutputPipes(), console_) {}

void EventLoop::RunUntil(const std::function<bool()>& done, std::optional<Clock::duration> limit) {
  const auto deadline = limit ? Clock::now() + *limit : Clock::time_point::max();
  while (!done() && Clock::now() < deadline) {
    RunOnce(std::clamp<Clock::duration>(deadline - Clock::now(), {}, kTick));
  }
}

void EventLoop::RunOnce(Clock::duration limit) {
  std::vector<pollfd> events = {{.fd = signals_, .events = POLLIN},
                                {.fd = keeper_.fd(), .events = POLLIN},
                                {.fd = console_.progress_fd(), .events = POLLIN}};
  relay_.AddToPoll(events);
  poll(events.data(), events.size(), std::chrono::ceil<std::chrono::milliseconds>(limit).count());

  relay_.ReadReady(events);
  if (events[0].revents != 0) TakeSignal();
  if (events[1].revents != 0) {
    const std::optional<WorkerEnd> end = keeper_.Receive();
    keeper_gone_ = !end;
    if (end) on_worker_end_(*end);
  }
  if (events[2].revents != 0) console_.ClearProgress();
  if (signal_ == 0 && console_.stdout_error() == EPIPE) signal_ = SIGPIPE;
}

void EventLoop::TakeSignal() {
  signalfd_siginfo info{};
  if (read(signals_, &info, sizeof info) != sizeof info) return;
  const int signal = static_cast<int>(info.ssi_signo);
  if (signal == SIGTSTP) {
    // Ctrl-Z. The terminal does not reach the workers, which are in another session.
    keeper_.Signal(SIGSTOP);
    raise(SIGSTOP);
    keeper_.Signal(SIGCONT);
    return;
  }
  urgent_ |= ++signal_count_ > 1 && CutsSaveShort(signal);
  if (signal_ == 0) signal_ = signal;
}

}  // namespace peertrain::server
