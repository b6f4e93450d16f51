#include "launch/verdict.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <map>

#include "absl/strings/str_cat.h"
#include "base/check.h"
#include "base/status.h"

namespace peertrain::server {
namespace {

// Empty for a signal that does not usually end a process.
std::string SignalName(int signal) {
  static const std::map<int, const char*> names = {
      {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},
      {SIGTRAP, "SIGTRAP"}, {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},
      {SIGKILL, "SIGKILL"}, {SIGUSR1, "SIGUSR1"}, {SIGSEGV, "SIGSEGV"}, {SIGUSR2, "SIGUSR2"},
      {SIGPIPE, "SIGPIPE"}, {SIGALRM, "SIGALRM"}, {SIGTERM, "SIGTERM"}, {SIGXCPU, "SIGXCPU"},
      {SIGXFSZ, "SIGXFSZ"}, {SIGSYS, "SIGSYS"}};
  const auto found = names.find(signal);
  return found == names.end() ? "" : found->second;
}

std::string DescribeSignal(int signal) {
  if (signal == SIGKILL) return "SIGKILL (if nobody sent that, the host ran out of memory)";
  const std::string name = SignalName(signal);
  return name.empty() ? absl::StrCat("signal ", signal)
                      : absl::StrCat(name, " (", strsignal(signal), ")");
}

// A worker that says it lost a peer may reach the coordinator before that peer's own loss does.
bool IsHearsay(const Failure& failure) {
  return failure.kind == Failure::Kind::kReported &&
         (absl::IsAborted(failure.status) || absl::IsUnavailable(failure.status));
}

// Peers that are told of a failure exit with 1, so any other ending is a likelier cause.
int Suspicion(const Exit& exit) {
  if (HasStatus(exit, 0)) return 0;
  if (HasStatus(exit, 1)) return 1;
  if (HasStatus(exit, 2)) return 3;
  return WIFSIGNALED(exit.wait_status) ? 4 : 2;
}

Verdict BadInputVerdict(const std::vector<Exit>& exits, const Exit& culprit,
                        const std::string& unexplained) {
  // The lowest rank, so that the same mistake always gives the same output.
  const Exit* speaker = nullptr;
  for (const Exit& exit : exits) {
    if (!HasStatus(exit, 2) || !exit.explained) continue;
    if (speaker == nullptr || exit.rank < speaker->rank) speaker = &exit;
  }
  return {.rank = (speaker != nullptr ? speaker : &culprit)->rank,
          .exit_status = 2,
          .message = speaker != nullptr ? "" : unexplained,
          .others_follow = true};
}

Verdict JudgeByExits(const std::vector<Exit>& exits, const std::optional<Failure>& failure) {
  const Exit& culprit =
      *std::max_element(exits.begin(), exits.end(),
                        [](const Exit& a, const Exit& b) { return Suspicion(a) < Suspicion(b); });
  if (HasStatus(culprit, 2)) return BadInputVerdict(exits, culprit, DescribeExit(culprit));
  return {.rank = culprit.rank,
          .message = DescribeExit(culprit),
          .others_follow = failure.has_value() && !HasStatus(culprit, 1)};
}

}  // namespace

bool HasStatus(const Exit& exit, int status) {
  return WIFEXITED(exit.wait_status) && WEXITSTATUS(exit.wait_status) == status;
}

bool AnyFailed(const std::vector<Exit>& exits) {
  return std::ranges::any_of(exits, [](const Exit& exit) { return exit.wait_status != 0; });
}

std::string NameWorker(const Exit& exit) {
  return absl::StrCat("rank ", exit.rank, exit.host.empty() ? "" : " on ", exit.host);
}

std::string DescribeExit(const Exit& exit) {
  if (!exit.host_loss.empty()) return absl::StrCat(NameWorker(exit), " is lost: ", exit.host_loss);
  if (exit.start_error != 0) {
    return absl::StrCat(NameWorker(exit),
                        " cannot be started again: ", std::strerror(exit.start_error));
  }
  if (WIFSIGNALED(exit.wait_status)) {
    return absl::StrCat(NameWorker(exit), " was killed by ",
                        DescribeSignal(WTERMSIG(exit.wait_status)));
  }
  const int status = WEXITSTATUS(exit.wait_status);
  std::string text = absl::StrCat(NameWorker(exit), " exited with status ", status);
  if (!SignalName(status - 128).empty()) {
    absl::StrAppend(&text, ", which is how a shell reports ", DescribeSignal(status - 128));
  }
  return text;
}

Verdict Judge(const std::vector<Exit>& exits, const std::optional<Failure>& failure) {
  PEERTRAIN_CHECK(failure || AnyFailed(exits));
  if (!failure || (IsHearsay(*failure) && failure->rank >= 0 && AnyFailed(exits))) {
    return JudgeByExits(exits, failure);
  }

  const std::string told(failure->status.message());
  if (failure->kind == Failure::Kind::kDiffers) return BadInputVerdict(exits, {}, told);
  const auto culprit = std::find_if(exits.begin(), exits.end(),
                                    [&](const Exit& exit) { return exit.rank == failure->rank; });
  Verdict verdict{.rank = failure->rank, .message = told, .others_follow = true};
  // A worker that is slow to exit, as Python is with large libraries, has still said what it met.
  if (culprit == exits.end() && failure->rank >= 0 && failure->kind == Failure::Kind::kReported) {
    verdict.exit_status = ExitStatus(failure->status);
  }
  if (culprit == exits.end() || failure->kind == Failure::Kind::kLate) return verdict;
  if (failure->kind == Failure::Kind::kHopeless) {
    absl::StrAppend(&verdict.message, "\n  ", DescribeExit(*culprit));
    return verdict;
  }

  const bool has_news = failure->kind == Failure::Kind::kReported && !culprit->explained;
  if (HasStatus(*culprit, 2)) {
    return BadInputVerdict(exits, *culprit, has_news ? told : DescribeExit(*culprit));
  }
  verdict.message = DescribeExit(*culprit);
  if (!has_news && HasStatus(*culprit, 0)) {
    absl::StrAppend(&verdict.message, failure->kind == Failure::Kind::kNeverJoined
                                          ? " without joining the job"
                                          : " before the job ended");
  }
  const bool too_few = failure->kind == Failure::Kind::kLost && culprit->in_mid_run;
  if (has_news || too_few) absl::StrAppend(&verdict.message, "\n  ", told);
  return verdict;
}

}  // namespace peertrain::server
