#include "cli/launcher_flags.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "absl/strings/match.h"
#include "base/status.h"
#include "cli/flags.h"

namespace peertrain::trainer {
namespace {

struct LauncherFlag {
  const char* name;
  const char* kind;
  const char* help;
  // What takes its place where a scheduler starts the workers, or null.
  const char* variable = nullptr;
};

// The launcher checks their values.
constexpr LauncherFlag kLauncherFlags[] = {
    {"--max-restarts", "R", "With --workers: how many lost workers are replaced"},
    {"--min-workers", "M", "With --workers: the fewest that the job goes on with"},
    {"--heartbeat", "SECONDS", "With --workers: the silence after which one is given up",
     "PEERTRAIN_HEARTBEAT"},
    {"--join-timeout", "SECONDS", "With --workers: the longest wait for all to arrive",
     "PEERTRAIN_JOIN_TIMEOUT"},
    {"--stall-warning", "SECONDS", "With --workers: the wait after which a late one is named",
     "PEERTRAIN_STALL_WARNING"},
    {"--trace", "FILE", "With --workers: write their timelines, for Perfetto", "PEERTRAIN_TRACE"},
    {"--metrics", "[HOST:]PORT", "With --workers: serve Prometheus metrics"}};

// Says where a launcher's flag belongs, when this process starts no launcher.
absl::Status RefuseLauncherFlag(const std::string& name, bool has_coordinator) {
  if (!has_coordinator) {
    return BadInput(name, " is for the launcher: add --workers N, which starts one");
  }
  const char* variable = std::ranges::find(kLauncherFlags, name, &LauncherFlag::name)->variable;
  return BadInput(name, " is for the launcher: give it to peertrain-launch, before the config or ",
                  "command. Under srun, mpirun or torchrun, which need no launcher, ",
                  variable ? absl::StrCat("set ", variable, " instead") : "leave it out");
}

std::vector<std::string> WithoutLauncherFlags(const std::vector<std::string>& arguments) {
  std::vector<std::string> others;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string name = arguments[i].substr(0, arguments[i].find('='));
    // The launcher hands these on, and one that joins may have others.
    const bool is_of_host =
        name == "--threads" || name == "--gpus" || name == "--gpu-id" || name == "-g";
    if (!is_of_host &&
        std::ranges::none_of(kLauncherFlags, [&](const auto& flag) { return name == flag.name; })) {
      others.push_back(arguments[i]);
    } else if (name == arguments[i]) {
      ++i;
    }
  }
  return others;
}

// Becomes the launcher, which runs this command, less its own flags, on each worker. Returns only
// on failure.
absl::Status ExecLauncher(const LaunchRequest& request,
                          const std::vector<std::string>& launcher_flags,
                          const std::vector<std::string>& arguments) {
  std::error_code error;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return absl::InternalError("cannot find this program's file: " + error.message());
  std::vector<std::string> words = {self.parent_path() / "peertrain-launch", "--workers",
                                    absl::StrCat(request.workers)};
  if (request.threads > 0) words.insert(words.end(), {"--threads", absl::StrCat(request.threads)});
  if (!request.gpus.empty()) words.insert(words.end(), {"--gpus", request.gpus});
  words.insert(words.end(), launcher_flags.begin(), launcher_flags.end());
  words.insert(words.end(), {"--", self.string()});
  for (std::string& word : WithoutLauncherFlags(arguments)) words.push_back(std::move(word));

  std::vector<char*> pointers(words.size() + 1, nullptr);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  execv(pointers[0], pointers.data());
  return absl::InternalError(absl::StrCat("--workers needs ", words[0], ", which cannot be run: ",
                                          std::strerror(errno), ". Install it beside peertrain"));
}

}  // namespace

void AddLauncherFlags(CLI::App& command) {
  for (const LauncherFlag& flag : kLauncherFlags) {
    command.add_option(flag.name)->description(flag.help)->type_name(flag.kind)->check(NotEmpty());
  }
}

absl::StatusOr<Placement> PlaceOrLaunch(const CLI::App& command, const LaunchRequest& request,
                                        const std::vector<std::string>& arguments) {
  std::vector<std::string> launcher_flags;
  for (const LauncherFlag& flag : kLauncherFlags) {
    for (const std::string& value : command.get_option(flag.name)->results()) {
      launcher_flags.insert(launcher_flags.end(), {flag.name, value});
    }
  }
  const absl::StatusOr<Placement> found = Placement::FromEnvironment();
  // That variable is refused for a lone worker, but the launcher will take it.
  if (request.workers > 0 && absl::StartsWith(found.status().message(), "PEERTRAIN_TRACE is set")) {
    return ExecLauncher(request, launcher_flags, arguments);
  }
  ASSIGN_OR_RETURN(Placement placement, found);
  if (!request.gpus.empty()) {
    if (!placement.gpus.empty() && placement.gpus != request.gpus) {
      return BadInput(
          "--gpus or --gpu-id contradicts the launcher's --gpus or PEERTRAIN_GPUS, which is ",
          placement.gpus, ": choose the GPUs in one place");
    }
    placement.gpus = request.gpus;
  }
  const bool launched = !placement.coordinator.empty();
  const bool for_launcher = !launcher_flags.empty();
  if (!launched && (request.workers > 1 || (request.workers == 1 && for_launcher))) {
    return ExecLauncher(request, launcher_flags, arguments);
  }
  if (for_launcher) return RefuseLauncherFlag(launcher_flags[0], launched);
  // A late worker's launcher counts only the workers that it adds.
  if (placement.arrival == Arrival::kFounder && request.workers > 0 &&
      request.workers != placement.workers) {
    return BadInput("--workers ", request.workers, " contradicts the ", placement.workers,
                    " that the launcher or scheduler has started: give the number only there");
  }
  if (request.threads > 0) {
    placement.threads = request.threads;
    placement.threads_by_default = false;
  }
  return placement;
}

}  // namespace peertrain::trainer
