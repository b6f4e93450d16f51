#include "launch/plan.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <optional>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "actor/gpu_choice.h"
#include "actor/placement_limits.h"
#include "base/status.h"
#include "launch/binding.h"
#include "launch/gpu_probe.h"
#include "peertrain/placement.h"

namespace peertrain::server {
namespace {

using Words = std::vector<std::string>;

constexpr char kDescription[] = "Runs a peertrain job on several workers of this host.";

constexpr char kUsage[] = R"(Usage:
  peertrain-launch --workers N [--gpus LIST] [--threads T] CONFIG [ARGS]
      runs `peertrain train CONFIG ARGS` on N workers
  peertrain-launch --workers N [--gpus LIST] [--threads T] -- PROGRAM [ARGS]
      runs N copies of a program that uses libpeertrain
  peertrain-launch --workers N [--gpus LIST]
      a self-check: binds and connects N workers, trains a tiny model and times the links
)";

constexpr char kFooter[] = R"(
Each line of output starts with its worker's rank. When one worker fails, all are stopped.
Exit status: 0 done; 2 bad usage, config or data; 1 any other failure; 128 + the signal
when interrupted.
)";

// The launcher's own options end at "--" or at the config. What follows is never parsed here.
size_t CountOwnArguments(const Words& arguments, const CLI::App& app) {
  size_t count = 0;
  while (count < arguments.size() && arguments[count] != "--" &&
         absl::StartsWith(arguments[count], "-")) {
    const CLI::Option* option = app.get_option_no_throw(arguments[count]);
    count += option != nullptr && option->get_items_expected_min() > 0 ? 2 : 1;
  }
  return std::min(count, arguments.size());
}

absl::StatusOr<int> Count(const char* name, const std::string& text, int most) {
  int count = 0;
  if (absl::SimpleAtoi(text, &count) && count >= 1 && count <= most) return count;
  return BadInput(name, " is \"", absl::Utf8SafeCEscape(text), "\": give a whole number from 1 to ",
                  most);
}

// How cores are shared out depends on threads and devices, for which the trainer has flags too.
std::optional<std::string> TrainersOption(const Words& arguments, const std::string& name) {
  const std::string joined = name + "=";
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] == name && i + 1 < arguments.size()) return arguments[i + 1];
    if (absl::StartsWith(arguments[i], joined)) return arguments[i].substr(joined.size());
  }
  return std::nullopt;
}

bool TrainerAsksForCpu(const Words& arguments) {
  return TrainersOption(arguments, "--gpus") == "none" ||
         TrainersOption(arguments, "--gpu-id") == "-1" || TrainersOption(arguments, "-g") == "-1";
}

absl::StatusOr<std::string> Gpus(const std::optional<std::string>& option) {
  if (option == "") return BadInput("--gpus is empty: give ids such as 0,2,5, or all, or none");
  const char* inherited = std::getenv("PEERTRAIN_GPUS");
  const std::string gpus = option.value_or(inherited != nullptr ? inherited : "");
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

absl::StatusOr<int> Threads(const std::optional<std::string>& option, int workers) {
  if (option) return Count("--threads", *option, kMaxThreads);
  const char* inherited = std::getenv("PEERTRAIN_THREADS");
  if (inherited != nullptr && *inherited != '\0') {
    return Count("PEERTRAIN_THREADS", inherited, kMaxThreads);
  }
  return std::clamp(UsableCores() / workers, 1, kMaxThreads);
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

}  // namespace

absl::StatusOr<Plan> MakePlan(const Words& arguments, const std::string& own_path) {
  CLI::App app;
  app.allow_extras();
  std::optional<std::string> workers, threads, hosts, gpus;
  app.set_version_flag("--version", "peertrain-launch " PEERTRAIN_VERSION, "Print the version");
  // Recent CLI11 would leave an optional unset for an empty argument, which must be refused.
  const auto add_option = [&](const char* names, std::optional<std::string>& value,
                              const char* help) {
    return app.add_option_function<std::string>(
        names, [&value](const std::string& text) { value = text; }, help);
  };
  add_option("-w,--workers,--n-workers", workers, "How many workers to start")->type_name("N");
  add_option("--gpus", gpus,
             "Ids or UUIDs such as 0,2,5, or all, or none; by default any there are")
      ->type_name("LIST");
  add_option("--threads", threads, "Threads per worker; by default an equal share of the cores")
      ->type_name("T");
  bool no_bind = false;
  app.add_flag("--no-bind", no_bind, "Do not give each worker cores of its own");
  add_option("--hosts", hosts, "")->group("");

  const auto rest = arguments.begin() + CountOwnArguments(arguments, app);
  try {
    app.parse(Words(std::make_reverse_iterator(rest), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    const std::string options = CLI::Formatter().make_groups(&app, CLI::AppFormatMode::Normal);
    return Plan{.answer = absl::StrCat(kDescription, "\n\n", kUsage, options, kFooter)};
  } catch (const CLI::CallForVersion& version) {
    return Plan{.answer = absl::StrCat(version.what(), "\n")};
  } catch (const CLI::Error& error) {
    return BadInput(absl::Utf8SafeCEscape(error.what()), "; see peertrain-launch --help");
  }
  if (const Words unknown = app.remaining(); !unknown.empty()) {
    return BadInput("unknown option ", absl::Utf8SafeCEscape(unknown.front()),
                    ": the trainer's options go after the config; see peertrain-launch --help");
  }
  if (hosts) return BadInput("this version runs on one host only: leave out --hosts");
  if (!workers) {
    return BadInput(
        "--workers N is required, before the config or program; see peertrain-launch "
        "--help");
  }

  Plan plan;
  ASSIGN_OR_RETURN(plan.workers, Count("--workers", *workers, kMaxWorkers));
  ASSIGN_OR_RETURN(plan.gpus, Gpus(gpus));
  bool trainer_asks_for_cpu = false;
  if (rest == arguments.end()) {
    plan.self_check = true;
    plan.command = {own_path, kSelfCheckWorkerFlag};
  } else if (*rest == "--") {
    plan.command.assign(rest + 1, arguments.end());
    if (plan.command.empty()) return BadInput("name the program to run after --");
  } else {
    ASSIGN_OR_RETURN(plan.command, TrainCommand(Words(rest, arguments.end()), own_path));
    trainer_asks_for_cpu = TrainerAsksForCpu(plan.command);
    if (const auto trainers = TrainersOption(plan.command, "--threads")) {
      if (threads && threads != trainers) {
        return BadInput("--threads has one value before the config and another after it: give one");
      }
      threads = trainers;
    }
  }
  ASSIGN_OR_RETURN(plan.threads, Threads(threads, plan.workers));
  if (!no_bind) plan.cores = ShareCores(AffinityMask(), plan.workers, plan.threads);
  if (!trainer_asks_for_cpu) RETURN_IF_ERROR(FitToGpus(plan));
  return plan;
}

}  // namespace peertrain::server
