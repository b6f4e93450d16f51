// The commands of `peertrain`. Each is declared and run by its own NAME_command.cc.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "config/overrides.h"

namespace peertrain::trainer {

struct Invocation {
  // All but the program's name.
  std::vector<std::string> arguments;
  std::vector<Override> overrides;
};

// Runs a command once its flags are parsed. It owns the variables that they are parsed into.
using CommandAction = std::function<absl::Status(const Invocation&)>;

// Each adds its description and flags to `command`.
CommandAction DeclareInit(CLI::App& command);
CommandAction DeclareCheck(CLI::App& command);
CommandAction DeclareConvert(CLI::App& command);
CommandAction DeclareTrain(CLI::App& command);
CommandAction DeclarePretrain(CLI::App& command);
CommandAction DeclareEvaluate(CLI::App& command);
CommandAction DeclarePredict(CLI::App& command);
CommandAction DeclareDoctor(CLI::App& command);
CommandAction DeclareCompletion(CLI::App& command);

struct Command {
  const char* name;
  CommandAction (*declare)(CLI::App& command);
  // --section.key VALUE
  bool takes_overrides = false;
};

// In the order of --help.
inline constexpr Command kCommands[] = {
    {"init", DeclareInit},
    {"convert", DeclareConvert},
    {"check", DeclareCheck, /*takes_overrides=*/true},
    {"train", DeclareTrain, /*takes_overrides=*/true},
    {"pretrain", DeclarePretrain, /*takes_overrides=*/true},
    {"evaluate", DeclareEvaluate},
    {"predict", DeclarePredict},
    {"doctor", DeclareDoctor},
    {"completion", DeclareCompletion},
};

}  // namespace peertrain::trainer
