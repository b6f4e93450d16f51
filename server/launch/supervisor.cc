#include "launch/supervisor.h"

#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "launch/crew.h"
#include "launch/event_loop.h"
#include "launch/report.h"

namespace peertrain::server {
namespace {

using Clock = EventLoop::Clock;
using namespace std::chrono_literals;

// Each of these is only the longest wait: it ends as soon as what it waits for has happened.
constexpr auto kForPeersToExit = 1s;    // After a failure, before they are stopped.
constexpr auto kForTheCause = 3s;       // For the worker that can tell why.
constexpr auto kForSavedToExit = 30s;   // For the members of a job that has been stopped.
constexpr auto kForLastOutput = 500ms;  // For a `tee` that outlives its worker.
constexpr auto kAfterTerminate = 2s;    // Between SIGTERM and SIGKILL.
constexpr auto kAfterKill = 5s;         // For a process that is stuck in the kernel.
constexpr auto kForConsole = 500ms;     // When interrupted while nobody reads our output.
constexpr auto kHoldErrors = 1s;        // To see whether an error ends the job.

bool HasEnded(const Standing& standing) {
  return standing.state != JobState::kFounding && standing.state != JobState::kRunning;
}

class Supervisor {
 public:
  Supervisor(const Plan& plan, Keeper& keeper, JobView& job, int signals)
      : plan_(plan),
        keeper_(keeper),
        job_(job),
        crew_(plan.workers, plan.job.min_workers, plan.max_restarts),
        loop_(keeper, signals, [this](const WorkerEnd& end) { TakeWorkerEnd(end); }) {
    for (int rank = 0; rank < plan.workers; ++rank) {
      if (!plan.starts(rank)) crew_.Exclude(rank);
    }
  }

  int Run() {
    loop_.RunUntil([&] { return !Watch(); });
    crew_.ReplaceNoMore();
    const bool wound_down = interrupted() && WindDown();
    keeper_.StartNoMore();
    if (!interrupted()) LetWorkersExit();

    const Standing standing = job_.standing();
    const Ending ending{.standing = standing,
                        .exits = Evidence(standing),
                        .untold = crew_.untold(),
                        .start_error = start_error_,
                        .start_host = start_host_,
                        .keeper_killed = keeper_killed(),
                        .signal = loop_.signal(),
                        .wound_down = wound_down};
    StopEverything();
    if (HasEnded(standing) && !loop_.urgent()) job_.Wait();
    loop_.relay().Finish();

    Console& console = loop_.console();
    const int status = Report(plan_, ending, errors(), console);
    console.ShowStatus("");
    const auto written = [&] { return console.backlog() == 0; };
    loop_.RunUntil([&] { return written() || interrupted(); });
    loop_.RunUntil(written, kForConsole);
    return status != 0 ? status : ReportLostOutput();
  }

 private:
  bool joined() const { return !plan_.join.empty(); }
  bool interrupted() const { return loop_.signal() != 0; }
  bool all_ended() const { return crew_.alive() == 0 || loop_.keeper_gone(); }
  bool keeper_killed() const { return crew_.alive() > 0 && loop_.keeper_gone(); }
  ErrorFilter& errors() { return loop_.relay().errors(); }
  void Say(const std::string& line) { loop_.console().WriteLine(Stream::kErr, line); }

  // A job that was only joined is its own launcher's to judge.
  std::vector<Exit> Evidence(const Standing& standing) const {
    return plan_.adds_workers() ? std::vector<Exit>() : crew_.Evidence(standing);
  }

  // Whether to go on watching.
  bool Watch() {
    const Standing standing = job_.standing();
    for (const std::string& note : crew_.TakeNotes(standing)) Say(note);
    for (const std::string& warning : job_.TakeWarnings()) Say("warning: " + warning);
    if (interrupted() || start_error_ != 0 || keeper_killed()) return false;
    if (standing.failure || standing.state == JobState::kStopped) return false;
    if (AnyFailed(Evidence(standing))) return false;
    errors().ReleaseHeldSince(Clock::now() - kHoldErrors);
    if (standing.state == JobState::kDone) return !crew_.MembersHaveEnded(standing);
    // Other launchers' workers need their coordinator.
    return crew_.alive() > 0 || (standing.state == JobState::kRunning && !joined());
  }

  // Lets the job save, or the workers that joined it hand over. False if there was no such thing.
  bool WindDown() {
    errors().ReleaseHeldSince(Clock::now());
    if (loop_.signal() == SIGQUIT || loop_.signal() == SIGPIPE) return false;
    ending_ = true;
    job_.Stop();
    if (job_.standing().state != JobState::kRunning) return false;
    Say(joined() ? "the workers are handing over their shards; a second Ctrl-C ends them at once"
                 : kSavingNote);
    if (joined()) keeper_.Signal(SIGTERM);
    const auto over = [&] { return joined() ? all_ended() : HasEnded(job_.standing()); };
    loop_.RunUntil([&] { return over() || loop_.urgent(); }, kLongestSave);
    if (!over()) return false;
    if (!job_.standing().failure) AwaitMembers();
    return true;
  }

  // Those of a job that has ended well or been stopped. The rest count for nothing.
  void AwaitMembers() {
    const Standing standing = job_.standing();
    for (int rank = 0; rank < plan_.workers; ++rank) {
      if (crew_.runs(rank) && crew_.IsOutsider(rank, standing)) keeper_.Kill(rank);
    }
    const int signals_so_far = loop_.signal_count();
    loop_.RunUntil([&] { return all_ended() || loop_.signal_count() > signals_so_far; },
                   standing.epoch > 0 ? kForSavedToExit : kForPeersToExit);
  }

  void LetWorkersExit() {
    if (start_error_ != 0) return;
    const Standing standing = job_.standing();
    const bool failed = standing.failure || AnyFailed(Evidence(standing));
    if (standing.state == JobState::kStopped || (standing.state == JobState::kDone && !failed)) {
      AwaitMembers();
      // A member that another launcher started may yet fail the job.
      if (!interrupted() && all_ended()) job_.Wait();
    }
    if (!failed || standing.state == JobState::kStopped) {
      return loop_.RunUntil([&] { return loop_.relay().all_closed() || interrupted(); },
                            kForLastOutput);
    }
    loop_.RunUntil([&] { return all_ended() || interrupted(); }, kForPeersToExit);
    loop_.RunUntil([&] { return CauseIsTold() || all_ended() || interrupted(); },
                   kForTheCause - kForPeersToExit);
  }

  bool CauseIsTold() const {
    const Standing standing = job_.standing();
    const std::vector<Exit> exits = Evidence(standing);
    const auto has_exited = [&](int rank) {
      return rank < 0 || std::ranges::find(exits, rank, &Exit::rank) != exits.end();
    };
    const Verdict verdict = Judge(exits, standing.failure);
    // Some programs leave it to rank 0 to describe bad input.
    return has_exited(verdict.rank) && (verdict.exit_status != 2 || has_exited(0));
  }

  void StopEverything() {
    ending_ = true;
    if (!loop_.urgent()) {
      const int signals_so_far = loop_.signal_count();
      keeper_.Signal(SIGTERM);
      keeper_.Signal(SIGCONT);  // A stopped process cannot act on SIGTERM.
      loop_.RunUntil([&] { return loop_.keeper_gone() || loop_.signal_count() > signals_so_far; },
                     kAfterTerminate);
    }
    keeper_.KillAll();
    loop_.RunUntil([&] { return loop_.keeper_gone(); }, kAfterKill);
  }

  // For a job that went well, but whose output did not all arrive.
  int ReportLostOutput() {
    if (interrupted()) return 128 + loop_.signal();
    const int error = loop_.console().stdout_error();
    if (error == 0) return 0;
    Say(absl::StrCat("error: the job is done, but its output is lost: ", std::strerror(error)));
    loop_.RunUntil([&] { return loop_.console().backlog() == 0; }, kForConsole);
    return 1;
  }

  // The workers that the job may wait for when it is short of some. The checkpoints are on the
  // first host, so without that it need not wait at all.
  std::optional<int> CountOnHand() const {
    bool at_home = plan_.hosts.empty();
    for (int rank = 0; !at_home && plan_.hosts.front().runs(rank); ++rank)
      at_home = crew_.runs(rank);
    if (!at_home) return 0;
    return plan_.own_workers == plan_.workers ? std::optional(crew_.alive()) : std::nullopt;
  }

  void TakeWorkerEnd(const WorkerEnd& end) {
    if (end.start_error != 0 && !crew_.was_replaced(end.rank)) {
      start_error_ = end.start_error;
      start_host_ = plan_.HostOfRank(end.rank);
      return;
    }
    const Exit exit{.rank = end.rank,
                    .wait_status = end.start_error != 0 ? W_EXITCODE(2, 0) : end.wait_status,
                    .start_error = end.start_error,
                    .host = plan_.HostOfRank(end.rank),
                    .host_loss = end.host_loss};
    loop_.relay().Drain(end.rank);
    const Crew::Sequel sequel = crew_.Ended(exit, ending_ ? job_.standing() : job_.CaughtUp());
    job_.ProcessEnded(end.rank, CountOnHand());
    if (sequel == Crew::Sequel::kReplace) {
      loop_.relay().StartAnew(end.rank);
      keeper_.Replace(end.rank);
    } else if (sequel != Crew::Sequel::kJudge) {
      const bool is_news = sequel == Crew::Sequel::kDoWithout && !HasLeft(exit) && !ending_;
      errors().Release(end.rank, /*with_errors=*/is_news);
    }
  }

  const Plan& plan_;
  Keeper& keeper_;
  JobView& job_;
  Crew crew_;
  EventLoop loop_;
  int start_error_ = 0;
  std::string start_host_;
  // From now on, workers end because we have asked them to.
  bool ending_ = false;
};

}  // namespace

int Supervise(const Plan& plan, Keeper& keeper, JobView& job, int signals) {
  return Supervisor(plan, keeper, job, signals).Run();
}

}  // namespace peertrain::server
