#pragma once

#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "training/inference.h"
#include "training/train.h"

namespace peertrain::trainer {

// --help or --version.
struct PrintCommand {
  std::string text;
};

struct TrainCommand {
  // All but the placement.
  TrainOptions options;
  // 0 when not given.
  int workers = 0;
  int threads = 0;
  // As Placement::gpus, from --gpus or --gpu-id.
  std::string gpus;
  // The flags that only the launcher takes, each followed by its value.
  std::vector<std::string> launcher_flags;
};

struct EvaluateCommand {
  InferenceOptions options;
};

struct PredictCommand {
  InferenceOptions options;
};

struct DoctorCommand {
  std::string gpus;
};

using Command =
    std::variant<PrintCommand, TrainCommand, EvaluateCommand, PredictCommand, DoctorCommand>;

// `arguments` are without the program's name.
absl::StatusOr<Command> ParseCommandLine(std::vector<std::string> arguments);

// Says where one of the launcher_flags belongs, when this process starts no launcher.
absl::Status RefuseLauncherFlag(const std::string& name, bool has_coordinator);

// The arguments of a TrainCommand without its launcher_flags: what the launcher's workers get.
std::vector<std::string> WithoutLauncherFlags(const std::vector<std::string>& arguments);

}  // namespace peertrain::trainer
