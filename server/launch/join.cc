#include "launch/join.h"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <iostream>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "launch/joined_job.h"
#include "launch/process.h"
#include "launch/supervisor.h"
#include "launch/worker_setup.h"
#include "transport/access.h"

namespace peertrain::server {
namespace {

void Say(absl::string_view line) { std::cerr << absl::StrCat(line, "\n"); }

// Returns the signal that ended the wait, or 0.
int AwaitStart(const JoinedJob& job, const std::string& address, int signals) {
  constexpr int kTickMilliseconds = 10, kQuietTicks = 200;
  for (int64_t tick = 0; !job.description() && job.standing().state == JobState::kFounding;
       ++tick) {
    if (tick == kQuietTicks) Say(absl::StrCat("waiting for the job at ", address));
    if (const int signal = AwaitStopSignal(signals, kTickMilliseconds); signal != 0) return signal;
  }
  return 0;
}

absl::StatusOr<int> ReportMissedJob(const Standing& standing) {
  const absl::Status& outcome = standing.outcome;
  if (absl::IsUnauthenticated(outcome)) return BadInput(outcome.message());
  if (standing.failure) return outcome;
  Say(outcome.ok() ? "the job is done, and needs no more workers" : outcome.message());
  return outcome.ok() ? 0 : 128 + SIGTERM;
}

absl::Status CheckJobsCommand(const Description& job) {
  constexpr char kMend[] = "name a config, or a program after --";
  if (job.command.empty()) return BadInput("no launcher has told the job its command: ", kMend);
  std::error_code ignored;
  if (std::filesystem::is_directory(job.folder, ignored)) return absl::OkStatus();
  return BadInput("the job runs in ", absl::Utf8SafeCEscape(job.folder),
                  ", which is not a folder on this host: ", kMend);
}

}  // namespace

absl::StatusOr<int> Join(Plan plan, Keeper& keeper, int signals) {
  const Placement placement{.coordinator = plan.join,
                            .arrival = plan.adds_workers() ? Arrival::kExtra : Arrival::kFounder,
                            .credentials = plan.job.credentials,
                            .insecure = plan.job.insecure,
                            .heartbeat = plan.job.heartbeat.value_or(kDefaultHeartbeat),
                            .interface = plan.job.interface,
                            .join_timeout = plan.join_timeout};
  // For --join, a missing secret is more often a mistake than a job that is about to start.
  if (const auto access = AccessFor(placement);
      !access.ok() && (plan.adds_workers() || !absl::IsNotFound(access.status()))) {
    return BadInput(access.status().message());
  }
  if (plan.job.insecure) Say(InsecureWarning(plan.join));
  JoinedJob job(placement);
  if (const int signal = AwaitStart(job, plan.join, signals); signal != 0) return 128 + signal;
  const std::optional<Description> description = job.description();
  if (!description) return ReportMissedJob(job.standing());

  const bool jobs_command = plan.command.empty();
  if (jobs_command) {
    RETURN_IF_ERROR(CheckJobsCommand(*description));
    plan.command = description->command;
    Say(absl::StrCat("running the job's command in ", absl::Utf8SafeCEscape(description->folder),
                     ": ", absl::Utf8SafeCEscape(absl::StrJoin(plan.command, " "))));
  }
  if (plan.threads_by_default && description->heritage) {
    plan.threads = std::clamp(description->heritage->threads, 1, kMaxThreads);
  }
  if (!plan.job.heartbeat) plan.job.heartbeat = description->heartbeat;
  WorkerSetup setup = SetUpWorkers(plan, plan.join, plan.job.credentials);
  if (jobs_command) setup.variables["PWD"] = setup.folder = description->folder;
  keeper.StartWorkers(setup);
  return Supervise(plan, keeper, job, signals);
}

}  // namespace peertrain::server
