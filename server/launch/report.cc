#include "launch/report.h"

#include <cerrno>
#include <csignal>
#include <cstring>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace peertrain::server {
namespace {

Verdict CannotStart(const Plan& plan, const Ending& ending) {
  const int error = ending.start_error;
  const bool no_room = error == EAGAIN || error == ENOMEM || error == EMFILE || error == ENFILE;
  return {
      .exit_status = no_room ? 1 : 2,
      .message = absl::StrCat(
          "cannot run ", absl::Utf8SafeCEscape(plan.command.front()),
          ending.start_host.empty() ? "" : " on ", ending.start_host, ": ", std::strerror(error),
          no_room ? "; start fewer workers"
                  : "; name an executable file by its path, or one that is in PATH"),
      .others_follow = true};
}

// Not a failure, so the message is not an error's.
Verdict Stopped(int signal, absl::string_view message) {
  return {.rank = -1,
          .exit_status = 128 + signal,
          .message = std::string(message),
          .others_follow = true};
}

Verdict Interrupted(const Plan& plan, const Ending& ending) {
  const int signal = ending.signal;
  // Like any other program in a pipeline, we leave quietly when the reader has had enough.
  if (signal == SIGPIPE) return Stopped(signal, "");
  if (!ending.wound_down) {
    return Stopped(signal, absl::StrCat("stopped all workers: ", strsignal(signal)));
  }
  const Standing& standing = ending.standing;
  if (standing.failure) return Judge(ending.exits, standing.failure);
  if (standing.state == JobState::kStopped) return Stopped(signal, standing.outcome.message());
  return Stopped(signal, plan.join.empty() ? "the job reached its end before it could be stopped"
                                           : "this launcher's workers have left the job");
}

Verdict Decide(const Plan& plan, const Ending& ending) {
  const Standing& standing = ending.standing;
  if (ending.signal != 0) return Interrupted(plan, ending);
  if (ending.start_error != 0) return CannotStart(plan, ending);
  if (ending.keeper_killed) {
    return {.message = "the workers' parent process was killed", .others_follow = true};
  }
  if (standing.state == JobState::kStopped) return Stopped(SIGTERM, standing.outcome.message());
  if (standing.state == JobState::kRunning && !plan.join.empty()) {
    // The job goes on now that the last of our workers has ended.
    if (!AnyFailed(ending.untold)) return {.exit_status = 0};
    if (!HasLeft(ending.untold.back())) return Judge(ending.untold, std::nullopt);
    return Stopped(SIGTERM, "this launcher's workers have left the job");
  }
  if (standing.failure || AnyFailed(ending.exits)) return Judge(ending.exits, standing.failure);
  return {.exit_status = 0};
}

}  // namespace

int Report(const Plan& plan, Ending ending, ErrorFilter& errors, Console& console) {
  for (std::vector<Exit>* exits : {&ending.exits, &ending.untold}) {
    for (Exit& exit : *exits) exit.explained = errors.HasError(exit.rank);
  }
  const Verdict verdict = Decide(plan, ending);
  const bool stopped = verdict.exit_status > 128;
  for (const Exit& exit : ending.untold) {
    if (stopped || exit.rank == verdict.rank || exit.wait_status == 0 || HasLeft(exit)) continue;
    console.WriteLine(Stream::kErr, DescribeExit(exit));
  }
  if (verdict.rank >= 0 && verdict.rank < plan.workers) {
    errors.Release(verdict.rank, /*with_errors=*/true);
  }
  for (int rank = 0; rank < plan.workers; ++rank) errors.Release(rank, !verdict.others_follow);
  if (!verdict.message.empty()) {
    console.WriteLine(Stream::kErr, (stopped ? "" : "error: ") + verdict.message);
  }
  const bool all_differ =
      ending.standing.failure && ending.standing.failure->kind == Failure::Kind::kDiffers;
  if (verdict.message.empty() && verdict.exit_status == 2 && plan.over_ssh && !all_differ) {
    console.WriteLine(
        Stream::kErr,
        absl::StrCat("rank ", verdict.rank, " met that error on ", plan.HostOfRank(verdict.rank),
                     plan.stage ? "; if a file is missing there, give --stage-file" : ""));
  }
  if (plan.self_check && !stopped) {
    console.WriteLine(Stream::kOut,
                      verdict.exit_status == 0 ? "self-check passed" : "self-check failed");
  }
  return verdict.exit_status;
}

}  // namespace peertrain::server
