// Scripts that teach a shell the commands and flags.
#pragma once

#include <string>
#include <vector>

namespace peertrain::trainer {

// A flag or a positional argument. Names and choices need no quotes in any shell.
struct ArgumentSyntax {
  enum class Value { kNone, kText, kFile, kFolder, kChoice };

  // With their dashes.
  std::vector<std::string> names;
  std::string help;
  Value value = Value::kNone;
  std::vector<std::string> choices;
};

struct CommandSyntax {
  // The first is its own, and the others are aliases.
  std::vector<std::string> names;
  std::string help;
  std::vector<ArgumentSyntax> flags;
  std::vector<ArgumentSyntax> positionals;
};

struct ProgramSyntax {
  std::vector<ArgumentSyntax> flags;
  std::vector<CommandSyntax> commands;
};

std::string BashCompletion(const ProgramSyntax& program);
std::string ZshCompletion(const ProgramSyntax& program);
std::string FishCompletion(const ProgramSyntax& program);

}  // namespace peertrain::trainer
