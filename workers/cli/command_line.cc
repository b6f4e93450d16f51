#include "cli/command_line.h"

#include <algorithm>

#include "base/status.h"
#include "cli/commands.h"
#include "config/wording.h"
#include "training/console.h"

namespace peertrain::trainer {

absl::Status RunCommandLine(const std::vector<std::string>& arguments) {
  CLI::App app("Trains spaCy pipelines on many processes, and runs them.", "peertrain");
  app.set_version_flag("--version", "peertrain " PEERTRAIN_VERSION);
  app.require_subcommand(1);

  const std::string name = arguments.empty() ? "" : arguments[0];
  std::vector<std::string> flags = arguments;
  Invocation invocation = {.arguments = arguments};
  std::vector<std::string> names;
  // Their variables must outlive the parse.
  std::vector<CommandAction> actions;
  CommandAction chosen;
  for (const Command& command : kCommands) {
    CLI::App& declared = *app.add_subcommand(command.name);
    actions.push_back(command.declare(declared));
    names.emplace_back(command.name);
    names.insert(names.end(), declared.get_aliases().begin(), declared.get_aliases().end());
    if (!declared.check_name(name)) continue;
    chosen = actions.back();
    if (command.takes_overrides) {
      ASSIGN_OR_RETURN(invocation.overrides, TakeOverrides(flags));
    }
  }
  absl::Status no_command =
      BadInput(name.empty() ? "no command was given" : Excerpt(name) + " is no command", ": ",
               Suggest(name, names), "\nSee `peertrain --help`.");
  if (!chosen && !name.starts_with('-')) return no_command;

  try {
    std::reverse(flags.begin(), flags.end());
    app.parse(flags);
  } catch (const CLI::CallForHelp&) {
    PrintLine(app.help());
    return absl::OkStatus();
  } catch (const CLI::CallForVersion& version) {
    PrintLine(version.what());
    return absl::OkStatus();
  } catch (const CLI::ParseError& error) {
    return BadInput(error.what(), "\nSee `peertrain ", chosen ? name + " " : "", "--help`.");
  }
  return chosen ? chosen(invocation) : no_command;
}

}  // namespace peertrain::trainer
