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
#include "actor/placement_limits.h"
#include "base/status.h"
#include "launch/arguments.h"
#include "launch/binding.h"
#include "launch/gpu_probe.h"
#include "peertrain/placement.h"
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
                                   std::pair("--heartbeat", &arguments.job.heartbeat)}) {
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

// Refuses GPUs that are not there. Workers on GPUs lose their cores: the threads that launch, copy
// and send must run side by side, and a share of the cores may lie far from the worker's GPU.
absl::Status FitToGpus(Plan& plan) {
  const bool asked = AsksForGpu(plan.gpus);
  if (!asked && plan.cores.empty()) return absl::OkStatus();
  const absl::StatusOr<bool> on_gpus = WorkersWouldTakeGpus(plan.gpus);
  if (on_gpus.value_or(false)) plan.cores.clear();
  // With nothing asked, a broken driver is for the workers to report: they may have no use for it.
  return asked ? on_gpus.status() : absl::OkStatus();
}

absl::Status ChooseThreads(const std::optional<std::string>& option, Plan& plan) {
  if (const auto chosen = option ? option : Variable("PEERTRAIN_THREADS")) {
    const char* name = option ? "--threads" : "PEERTRAIN_THREADS";
    ASSIGN_OR_RETURN(plan.threads, ReadCount(name, *chosen, 1, kMaxThreads));
  } else {
    plan.threads = std::clamp(UsableCores() / plan.workers, 1, kMaxThreads);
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

absl::Status CheckJoin(const std::string& address, const Arguments& arguments) {
  if (PortOf(address) == 0 || address.starts_with(':')) {
    return BadInput("--join is \"", absl::Utf8SafeCEscape(address),
                    "\": give the host:port that the job listens on");
  }
  if (arguments.no_bind) return BadInput("--join never binds workers: leave out --no-bind");
  if (!arguments.job.listen && !arguments.job.min_workers) return absl::OkStatus();
  return BadInput(arguments.job.listen ? "--listen" : "--min-workers",
                  " means nothing with --join: give it where the job is started");
}

}  // namespace

absl::StatusOr<Plan> MakePlan(const Words& words, const std::string& own_path) {
  ASSIGN_OR_RETURN(Arguments arguments, ParseArguments(words));
  if (!arguments.answer.empty()) return Plan{.answer = arguments.answer};

  Plan plan;
  ASSIGN_OR_RETURN(plan.workers, ReadCount("--workers", arguments.workers, 1, kMaxWorkers));
  ASSIGN_OR_RETURN(plan.gpus, Gpus(arguments.gpus));
  const Words& rest = arguments.rest;
  bool trainer_asks_for_cpu = false;
  if (rest.empty()) {
    plan.self_check = !arguments.join;
    if (plan.self_check) plan.command = {own_path, kSelfCheckWorkerFlag};
  } else if (rest.front() == "--") {
    plan.command.assign(rest.begin() + 1, rest.end());
    if (plan.command.empty()) return BadInput("name the program to run after --");
  } else {
    RETURN_IF_ERROR(TakeTrainersOptions(arguments));
    ASSIGN_OR_RETURN(plan.command, TrainCommand(rest, own_path));
    trainer_asks_for_cpu = TrainerAsksForCpu(rest);
  }
  if (arguments.join) {
    plan.join = *arguments.join;
    RETURN_IF_ERROR(CheckJoin(plan.join, arguments));
  }
  ASSIGN_OR_RETURN(plan.job, ReadJobFlags(arguments.job, plan.workers));
  plan.says_address = arguments.job.listen.has_value();
  // A self-check that loses a worker has failed.
  if (plan.self_check) plan.max_restarts = 0;
  if (plan.self_check && !arguments.job.min_workers) plan.job.min_workers = plan.workers;
  if (arguments.max_restarts) {
    ASSIGN_OR_RETURN(plan.max_restarts,
                     ReadCount("--max-restarts", *arguments.max_restarts, 0, kMostRestarts));
  }
  RETURN_IF_ERROR(ChooseThreads(arguments.threads, plan));
  // The job that is joined may have workers on these cores.
  if (!arguments.no_bind && !arguments.join) {
    plan.cores = ShareCores(AffinityMask(), plan.workers, plan.threads);
  }
  if (!trainer_asks_for_cpu) RETURN_IF_ERROR(FitToGpus(plan));
  return plan;
}

}  // namespace peertrain::server
