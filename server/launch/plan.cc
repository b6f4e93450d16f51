#include "launch/plan.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <optional>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "actor/gpu_choice.h"
#include "base/status.h"
#include "launch/arguments.h"
#include "launch/host_fit.h"
#include "launch/plan_hosts.h"
#include "placement/environment.h"
#include "transport/endpoint.h"

namespace peertrain::server {
namespace {

using Words = std::vector<std::string>;

constexpr int kMostRestarts = 1'000'000;

std::optional<std::string> TrainersOption(const Words& arguments, const std::string& name) {
  const std::string joined = name + "=";
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] == name && i + 1 < arguments.size()) return arguments[i + 1];
    if (absl::StartsWith(arguments[i], joined)) return arguments[i].substr(joined.size());
  }
  return std::nullopt;
}

// Removes the first that TrainersOption finds.
void EraseOption(Words& arguments, const std::string& name) {
  const auto found = std::ranges::find_if(arguments, [&](const std::string& word) {
    return word == name || absl::StartsWith(word, name + "=");
  });
  arguments.erase(found, found + (*found == name ? 2 : 1));
}

// The trainer has these flags too, for `peertrain train --workers N`, so they may follow the
// config. Its workers learn of them from the launcher.
absl::Status TakeTrainersOptions(Arguments& arguments) {
  for (const auto& [name, ours] : {std::pair("--threads", &arguments.threads),
                                   std::pair("--max-restarts", &arguments.max_restarts),
                                   std::pair("--min-workers", &arguments.job.min_workers),
                                   std::pair("--heartbeat", &arguments.job.heartbeat),
                                   std::pair("--join-timeout", &arguments.join_timeout),
                                   std::pair("--stall-warning", &arguments.job.stall_warning),
                                   std::pair("--trace", &arguments.job.trace),
                                   std::pair("--metrics", &arguments.job.metrics)}) {
    const std::optional<std::string> before = *ours;
    while (const std::optional<std::string> after = TrainersOption(arguments.rest, name)) {
      if (before && before != after) {
        return BadInput(name, " has one value before the config and another after it: give one");
      }
      *ours = after;
      EraseOption(arguments.rest, name);
    }
  }
  return absl::OkStatus();
}

bool TrainerAsksForCpu(const Words& arguments) {
  return TrainersOption(arguments, "--gpus") == "none" ||
         TrainersOption(arguments, "--gpu-id") == "-1" || TrainersOption(arguments, "-g") == "-1";
}

absl::StatusOr<std::string> Gpus(const std::optional<std::string>& option) {
  if (option == "") return BadInput("--gpus is empty: give ids such as 0,2,5, or all, or none");
  const std::string gpus = option.value_or(Variable("PEERTRAIN_GPUS").value_or(""));
  const absl::Status list = CheckGpuList(gpus);
  if (list.ok()) return gpus;
  return BadInput("in ", option ? "--gpus" : "PEERTRAIN_GPUS", ", ", list.message());
}

absl::Status ChooseThreads(const std::optional<std::string>& option, Plan& plan) {
  if (const auto chosen = option ? option : Variable("PEERTRAIN_THREADS")) {
    const char* name = option ? "--threads" : "PEERTRAIN_THREADS";
    ASSIGN_OR_RETURN(plan.threads, ReadCount(name, *chosen, 1, kMaxThreads));
  } else {
    plan.threads = std::clamp(UsableCores() / plan.own_workers, 1, kMaxThreads);
    plan.threads_by_default = true;
  }
  return absl::OkStatus();
}

absl::Status CheckConfig(const std::string& path) {
  const char* problem = nullptr;
  std::error_code ignored;
  if (access(path.c_str(), R_OK) != 0) {
    problem = std::strerror(errno);
  } else if (!std::filesystem::is_regular_file(path, ignored)) {
    problem = "it is not a regular file, which every worker can read";
  }
  const bool named_as_config = absl::EndsWith(path, ".cfg");
  if (problem == nullptr) {
    if (named_as_config || access(path.c_str(), X_OK) != 0) return absl::OkStatus();
    problem = "it is a program";
  }
  return BadInput("cannot read the config ", absl::Utf8SafeCEscape(path), ": ", problem,
                  named_as_config ? "; check the path"
                                  : "; name a .cfg file, or put -- before a program to run");
}

absl::StatusOr<Words> TrainCommand(const Words& config_and_arguments, const std::string& own_path) {
  RETURN_IF_ERROR(CheckConfig(config_and_arguments.front()));
  const std::string trainer = std::filesystem::path(own_path).replace_filename("peertrain");
  if (access(trainer.c_str(), X_OK) != 0) {
    return BadInput("cannot find the trainer at ", absl::Utf8SafeCEscape(trainer),
                    ": keep peertrain and peertrain-launch in the same folder");
  }
  Words command = {trainer, "train"};
  command.insert(command.end(), config_and_arguments.begin(), config_and_arguments.end());
  return command;
}

absl::Status CheckJobsAddress(const char* flag, const std::string& address) {
  if (PortOf(address) != 0 && !HostOf(address).value_or("").empty()) return absl::OkStatus();
  return BadInput(flag, " is \"", absl::Utf8SafeCEscape(address),
                  "\": give the host:port that the job listens on");
}

absl::Status CheckJoin(const std::string& address, const Arguments& arguments) {
  RETURN_IF_ERROR(CheckJobsAddress("--join", address));
  if (arguments.no_bind) return BadInput("--join never binds workers: leave out --no-bind");
  const JobFlags& job = arguments.job;
  for (const auto& [flag, value] :
       {std::pair("--listen", job.listen), std::pair("--min-workers", job.min_workers),
        std::pair("--stall-warning", job.stall_warning), std::pair("--trace", job.trace),
        std::pair("--metrics", job.metrics)}) {
    if (value)
      return BadInput(flag, " means nothing with --join: give it where the job is started");
  }
  return absl::OkStatus();
}

absl::StatusOr<Plan> PlanStatus(const std::string& address, const JobFlags& flags) {
  if (address != kJobsHere) {
    RETURN_IF_ERROR(CheckJobsAddress("--status", address));
  } else if (flags.credentials || flags.metrics) {
    return BadInput(flags.metrics ? "--metrics" : "--credentials",
                    " is for one job: give --status its host:port");
  }
  Plan plan{.status = address};
  ASSIGN_OR_RETURN(plan.job, ReadJobFlags(flags, /*workers=*/1));
  return plan;
}

absl::Status PlanCommand(Arguments& arguments, Plan& plan) {
  const Words& rest = arguments.rest;
  if (rest.empty()) {
    plan.self_check = !arguments.join;
    if (plan.self_check) plan.command = {plan.own_path, kSelfCheckWorkerFlag};
  } else if (rest.front() == "--") {
    plan.command.assign(rest.begin() + 1, rest.end());
    if (plan.command.empty()) return BadInput("name the program to run after --");
  } else {
    RETURN_IF_ERROR(TakeTrainersOptions(arguments));
    ASSIGN_OR_RETURN(plan.command, TrainCommand(rest, plan.own_path));
    plan.config = rest.front();
    plan.may_use_gpus = !TrainerAsksForCpu(rest);
  }
  return absl::OkStatus();
}

}  // namespace

std::string Plan::HostOfRank(int rank) const {
  const auto host = std::ranges::find_if(hosts, [&](const Host& each) { return each.runs(rank); });
  return host == hosts.end() ? "" : host->name;
}

std::chrono::milliseconds JoinTimeout(const Plan& plan) {
  return plan.join_timeout.value_or(kDefaultJoinTimeout);
}

absl::StatusOr<Plan> MakePlan(const Words& words, const std::string& own_path) {
  ASSIGN_OR_RETURN(Arguments arguments, ParseArguments(words));
  if (!arguments.answer.empty()) return Plan{.answer = arguments.answer};
  if (const auto& address = arguments.status) return PlanStatus(*address, arguments.job);

  Plan plan{.dry_run = arguments.dry_run, .own_path = own_path};
  RETURN_IF_ERROR(PlanHosts(arguments, plan));
  RETURN_IF_ERROR(PlanVariables(arguments, plan));
  ASSIGN_OR_RETURN(plan.gpus, Gpus(arguments.gpus));
  RETURN_IF_ERROR(PlanCommand(arguments, plan));
  if (arguments.join) {
    plan.join = *arguments.join;
    RETURN_IF_ERROR(CheckJoin(plan.join, arguments));
  }
  ASSIGN_OR_RETURN(plan.job, ReadJobFlags(arguments.job, plan.workers));
  ASSIGN_OR_RETURN(plan.join_timeout, ReadSeconds({"PEERTRAIN_JOIN_TIMEOUT", "--join-timeout",
                                                   arguments.join_timeout}));
  if (arguments.coordinator) RETURN_IF_ERROR(PlanOwnPart(*arguments.coordinator, plan));
  plan.says_address = arguments.job.listen || (!plan.hosts.empty() && !plan.self_check);
  // A self-check that loses a worker has failed.
  if (plan.self_check) plan.max_restarts = 0;
  if (plan.self_check && !arguments.job.min_workers) plan.job.min_workers = plan.workers;
  if (arguments.max_restarts) {
    ASSIGN_OR_RETURN(plan.max_restarts,
                     ReadCount("--max-restarts", *arguments.max_restarts, 0, kMostRestarts));
  }
  RETURN_IF_ERROR(ChooseThreads(arguments.threads, plan));
  // The job that is joined may have workers on these cores.
  plan.binds = !arguments.no_bind && !arguments.join;
  if (!plan.over_ssh) RETURN_IF_ERROR(FitToHost(plan));
  return plan;
}

}  // namespace peertrain::server
