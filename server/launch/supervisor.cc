#include "launch/supervisor.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <functional>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "launch/console.h"
#include "launch/relay.h"
#include "launch/verdict.h"

namespace peertrain::server {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// Each of these is only the longest wait: it ends as soon as what it waits for has happened.
constexpr auto kForPeersToExit = 1s;       // After a failure, before they are stopped.
constexpr auto kForTheCause = 3s;          // For the worker that can tell why.
constexpr auto kForLastOutput = 500ms;     // For a `tee` that outlives its worker.
constexpr auto kAfterTerminate = 2s;       // Between SIGTERM and SIGKILL.
constexpr auto kAfterKill = 5s;            // For a process that is stuck in the kernel.
constexpr auto kForConsole = 500ms;        // When interrupted while nobody reads our output.
constexpr auto kHoldErrors = 1s;           // To see whether an error ends the job.
constexpr auto kHoldErrorsIfFailed = 10s;  // The same, once the coordinator says that it does.

bool AnyFailed(const std::vector<Exit>& exits) {
  return std::any_of(exits.begin(), exits.end(),
                     [](const Exit& exit) { return exit.wait_status != 0; });
}

class Supervisor {
 public:
  Supervisor(const Plan& plan, Keeper& keeper, CoordinatorServer& coordinator, int signals)
      : plan_(plan),
        keeper_(keeper),
        coordinator_(coordinator),
        signals_(signals),
        relay_(keeper.TakeOutputPipes(), console_) {}

  int Run() {
    WatchJob();
    LetWorkersExit();
    // What happens from here on is our own doing, and no evidence.
    const std::vector<Exit> exits = exits_;
    const std::optional<Failure> failure = coordinator_.standing().failure;
    const int signal = signal_;
    if (signal != 0) relay_.errors().ReleaseHeldSince(Clock::now());
    StopEverything();
    relay_.Finish();

    const int status = signal != 0 ? ReportInterruption(signal) : Report(exits, failure);
    console_.ShowStatus("");
    const auto written = [&] { return console_.backlog() == 0; };
    PumpUntil([&] { return written() || signal_ != 0; });
    PumpUntil(written, kForConsole);
    return status != 0 ? status : ReportLostOutput();
  }

 private:
  bool all_ended() const { return exits_.size() == plan_.workers || keeper_gone_; }
  bool failed() const { return start_error_ != 0 || AnyFailed(exits_); }
  bool HasEnded(int rank) const {
    return std::any_of(exits_.begin(), exits_.end(),
                       [&](const Exit& exit) { return exit.rank == rank; });
  }

  void WatchJob() {
    while (!all_ended() && !failed() && signal_ == 0) {
      const auto hold = coordinator_.standing().failure ? kHoldErrorsIfFailed : kHoldErrors;
      relay_.errors().ReleaseHeldSince(Clock::now() - hold);
      const auto oldest = relay_.errors().oldest();
      Pump(oldest ? *oldest + hold : Clock::time_point::max());
    }
  }

  void LetWorkersExit() {
    if (start_error_ != 0) return;
    if (!failed())
      return PumpUntil([&] { return relay_.all_closed() || signal_ != 0; }, kForLastOutput);
    PumpUntil([&] { return all_ended() || signal_ != 0; }, kForPeersToExit);
    PumpUntil(
        [&] {
          const Verdict verdict = Judge(exits_, coordinator_.standing().failure);
          // Some programs leave it to rank 0 to describe bad input.
          const bool told = HasEnded(verdict.rank) && (verdict.exit_status != 2 || HasEnded(0));
          return told || all_ended() || signal_ != 0;
        },
        kForTheCause - kForPeersToExit);
  }

  void StopEverything() {
    const int signals_so_far = signal_count_;
    keeper_.Signal(SIGTERM);
    keeper_.Signal(SIGCONT);  // A stopped process cannot act on SIGTERM.
    PumpUntil([&] { return keeper_gone_ || signal_count_ > signals_so_far; }, kAfterTerminate);
    keeper_.KillAll();
    PumpUntil([&] { return keeper_gone_; }, kAfterKill);
  }

  int Report(std::vector<Exit> exits, const std::optional<Failure>& failure) {
    ErrorFilter& errors = relay_.errors();
    for (Exit& exit : exits) exit.explained = errors.HasError(exit.rank);
    Verdict verdict{.exit_status = 0};
    if (start_error_ != 0) {
      verdict = CannotStart();
    } else if (AnyFailed(exits)) {
      verdict = Judge(exits, failure);
    } else if (exits.size() < plan_.workers) {
      verdict = {.message = "the workers' parent process was killed", .others_follow = true};
    }
    errors.Release(verdict.rank, /*with_errors=*/true);
    for (int rank = 0; rank < plan_.workers; ++rank) errors.Release(rank, !verdict.others_follow);
    if (!verdict.message.empty()) console_.WriteLine(Stream::kErr, "error: " + verdict.message);
    if (plan_.self_check) {
      console_.WriteLine(Stream::kOut,
                         verdict.exit_status == 0 ? "self-check passed" : "self-check failed");
    }
    return verdict.exit_status;
  }

  Verdict CannotStart() const {
    const bool no_room = start_error_ == EAGAIN || start_error_ == ENOMEM ||
                         start_error_ == EMFILE || start_error_ == ENFILE;
    return {.exit_status = no_room ? 1 : 2,
            .message = absl::StrCat(
                "cannot run ", absl::Utf8SafeCEscape(plan_.command.front()), ": ",
                std::strerror(start_error_),
                no_room ? "; start fewer workers"
                        : "; name an executable file by its path, or one that is in PATH"),
            .others_follow = true};
  }

  int ReportInterruption(int signal) {
    for (int rank = 0; rank < plan_.workers; ++rank) {
      relay_.errors().Release(rank, /*with_errors=*/false);
    }
    // Like any other program in a pipeline, we leave quietly when the reader has had enough.
    if (signal != SIGPIPE) {
      console_.WriteLine(Stream::kErr, absl::StrCat("stopped all workers: ", strsignal(signal)));
    }
    return 128 + signal;
  }

  // For a job that went well, but whose output did not all arrive.
  int ReportLostOutput() {
    if (signal_ != 0) return 128 + signal_;
    if (console_.stdout_error() == 0) return 0;
    console_.WriteLine(Stream::kErr,
                       absl::StrCat("error: the job is done, but its output is lost: ",
                                    std::strerror(console_.stdout_error())));
    PumpUntil([&] { return console_.backlog() == 0; }, kForConsole);
    return 1;
  }

  void PumpUntil(const std::function<bool()>& done, std::optional<Clock::duration> limit = {}) {
    const auto deadline = limit ? Clock::now() + *limit : Clock::time_point::max();
    while (!done() && Clock::now() < deadline) Pump(deadline);
  }

  // Waits for something to happen, and takes it in.
  void Pump(Clock::time_point deadline) {
    std::vector<pollfd> events = {{.fd = signals_, .events = POLLIN},
                                  {.fd = keeper_.fd(), .events = POLLIN},
                                  {.fd = console_.progress_fd(), .events = POLLIN}};
    relay_.AddToPoll(events);
    const auto wait = std::clamp<Clock::duration>(deadline - Clock::now(), 0s, 1h);
    poll(events.data(), events.size(), std::chrono::ceil<std::chrono::milliseconds>(wait).count());

    relay_.ReadReady(events);
    if (events[0].revents != 0) TakeSignal();
    if (events[1].revents != 0) TakeWorkerEnd();
    if (events[2].revents != 0) console_.ClearProgress();
    if (signal_ == 0 && console_.stdout_error() == EPIPE) signal_ = SIGPIPE;
  }

  void TakeSignal() {
    signalfd_siginfo info{};
    if (read(signals_, &info, sizeof info) != sizeof info) return;
    if (info.ssi_signo == SIGTSTP) {
      // Ctrl-Z. The terminal does not reach the workers, which are in another session.
      keeper_.Signal(SIGSTOP);
      raise(SIGSTOP);
      keeper_.Signal(SIGCONT);
      return;
    }
    ++signal_count_;
    if (signal_ == 0) signal_ = static_cast<int>(info.ssi_signo);
  }

  void TakeWorkerEnd() {
    const std::optional<WorkerEnd> end = keeper_.Receive();
    if (!end) {
      keeper_gone_ = true;
    } else if (end->start_error != 0) {
      start_error_ = end->start_error;
    } else {
      exits_.push_back({.rank = end->rank, .wait_status = end->wait_status});
      coordinator_.ProcessEnded(end->rank, plan_.workers - static_cast<int>(exits_.size()));
    }
  }

  const Plan& plan_;
  Keeper& keeper_;
  CoordinatorServer& coordinator_;
  const int signals_;
  Console console_;
  Relay relay_;

  std::vector<Exit> exits_;
  int start_error_ = 0;
  bool keeper_gone_ = false;
  // The first one that told us to stop.
  int signal_ = 0;
  int signal_count_ = 0;
};

}  // namespace

int Supervise(const Plan& plan, Keeper& keeper, CoordinatorServer& coordinator, int signals) {
  return Supervisor(plan, keeper, coordinator, signals).Run();
}

}  // namespace peertrain::server
