// The `peertrain` program.

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <new>

#include "absl/strings/match.h"
#include "base/status.h"
#include "cli/command_line.h"
#include "cli/doctor.h"
#include "training/console.h"

namespace peertrain::trainer {
namespace {

// Becomes the launcher, which runs this command, less its own flags, on each worker. Returns only
// on failure.
absl::Status ExecLauncher(const TrainCommand& command, const std::vector<std::string>& arguments) {
  std::error_code error;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return absl::InternalError("cannot find this program's file: " + error.message());
  std::vector<std::string> words = {self.parent_path() / "peertrain-launch", "--workers",
                                    absl::StrCat(command.workers)};
  if (command.threads > 0) words.insert(words.end(), {"--threads", absl::StrCat(command.threads)});
  if (!command.gpus.empty()) words.insert(words.end(), {"--gpus", command.gpus});
  words.insert(words.end(), command.launcher_flags.begin(), command.launcher_flags.end());
  words.insert(words.end(), {"--", self.string()});
  for (std::string& word : WithoutLauncherFlags(arguments)) words.push_back(std::move(word));

  std::vector<char*> pointers(words.size() + 1, nullptr);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  execv(pointers[0], pointers.data());
  return absl::InternalError(absl::StrCat("--workers needs ", words[0], ", which cannot be run: ",
                                          std::strerror(errno), ". Install it beside peertrain"));
}

absl::Status RunTrain(TrainCommand command, const std::vector<std::string>& arguments) {
  Placement& placement = command.options.placement;
  const absl::StatusOr<Placement> found = Placement::FromEnvironment();
  // That variable is refused for a lone worker, but the launcher will take it.
  if (command.workers > 0 && absl::StartsWith(found.status().message(), "PEERTRAIN_TRACE is set")) {
    return ExecLauncher(command, arguments);
  }
  ASSIGN_OR_RETURN(placement, found);
  if (!command.gpus.empty()) {
    if (!placement.gpus.empty() && placement.gpus != command.gpus) {
      return BadInput(
          "--gpus or --gpu-id contradicts the launcher's --gpus or PEERTRAIN_GPUS, which is ",
          placement.gpus, ": choose the GPUs in one place");
    }
    placement.gpus = command.gpus;
  }
  const bool launched = !placement.coordinator.empty();
  const bool for_launcher = !command.launcher_flags.empty();
  if (!launched && (command.workers > 1 || (command.workers == 1 && for_launcher))) {
    return ExecLauncher(command, arguments);
  }
  if (for_launcher) return RefuseLauncherFlag(command.launcher_flags[0], launched);
  // A late worker's launcher counts only the workers that it adds.
  if (placement.arrival == Arrival::kFounder && command.workers > 0 &&
      command.workers != placement.workers) {
    return BadInput("--workers ", command.workers, " contradicts the ", placement.workers,
                    " that the launcher or scheduler has started: give the number only there");
  }
  if (command.threads > 0) {
    placement.threads = command.threads;
    placement.threads_by_default = false;
  }
  return Train(command.options);
}

absl::Status Run(const std::vector<std::string>& arguments) {
  ASSIGN_OR_RETURN(const Command command, ParseCommandLine(arguments));
  if (const auto* train = std::get_if<TrainCommand>(&command)) return RunTrain(*train, arguments);
  if (const auto* score = std::get_if<EvaluateCommand>(&command)) return Evaluate(score->options);
  if (const auto* find = std::get_if<PredictCommand>(&command)) return Predict(find->options);
  if (const auto* doctor = std::get_if<DoctorCommand>(&command)) return RunDoctor(doctor->gpus);
  PrintLine(std::get<PrintCommand>(command).text);
  return absl::OkStatus();
}

}  // namespace
}  // namespace peertrain::trainer

int main(int argc, char** argv) {
  absl::Status status;
  try {
    status = peertrain::trainer::Run({argv + 1, argv + argc});
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("out of memory: use a smaller model, batch or corpus");
  } catch (const std::exception& error) {
    status = absl::InternalError(error.what());
  }
  if (absl::IsCancelled(status)) {
    if (!status.message().empty()) peertrain::trainer::PrintLine(std::string(status.message()));
    return 128 + (peertrain::CaughtSignal() != 0 ? peertrain::CaughtSignal() : SIGTERM);
  }
  if (!status.ok()) peertrain::trainer::PrintError(std::string(status.message()));
  return peertrain::ExitStatus(status);
}
