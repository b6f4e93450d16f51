#include "cli/command_line.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "cli/commands.h"
#include "config/wording.h"
#include "training/console.h"

namespace peertrain::trainer {
namespace {

// The launcher's flags that `train` and `pretrain` do not pass on to it.
constexpr std::string_view kOnlyTheLaunchers[] = {
    "coordinator", "credentials", "dry-run",   "env",   "hostfile",
    "hosts",       "insecure",    "interface", "join",  "listen",
    "no-bind",     "port-range",  "ssh",       "stage", "stage-file"};

// What to say after an unknown flag's name, which comes without its dashes.
std::string AdviceOnFlag(const CLI::App& command, const std::string& name) {
  if (command.get_name() == "train" || command.get_name() == "pretrain") {
    if (std::ranges::count(kOnlyTheLaunchers, name) > 0) {
      return ": give it to peertrain-launch, before the config or command";
    }
    if (name == "code" || name == "c") {
      return absl::StrCat(": Python code needs `python -m spacy peertrain ", command.get_name(),
                          "`");
    }
  }
  std::vector<std::string> known;
  for (const CLI::Option* option : command.get_options()) {
    known.insert(known.end(), option->get_lnames().begin(), option->get_lnames().end());
  }
  const std::string nearest = NearMiss(name, known);
  return nearest.empty() ? "" : absl::StrCat(": did you mean --", nearest, "?");
}

// After a failed parse. An unknown flag is the likely cause of whatever else is left or missing.
std::optional<std::string> DescribeUnknownFlag(const CLI::App& command) {
  for (const std::string& word : command.remaining()) {
    const std::string flag = word.substr(0, word.find('='));
    const size_t dashes = flag.find_first_not_of('-');
    if (dashes == 0 || dashes == std::string::npos) continue;
    return absl::StrCat("unknown option ", Excerpt(flag),
                        AdviceOnFlag(command, flag.substr(dashes)));
  }
  return std::nullopt;
}

}  // namespace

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
  const CLI::App* parsed = &app;
  for (const Command& command : kCommands) {
    CLI::App& declared = *app.add_subcommand(command.name);
    actions.push_back(command.declare(declared));
    names.emplace_back(command.name);
    names.insert(names.end(), declared.get_aliases().begin(), declared.get_aliases().end());
    if (!declared.check_name(name)) continue;
    chosen = actions.back();
    parsed = &declared;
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
    return BadInput(DescribeUnknownFlag(*parsed).value_or(error.what()), "\nSee `peertrain ",
                    chosen ? name + " " : "", "--help`.");
  }
  return chosen ? chosen(invocation) : no_command;
}

}  // namespace peertrain::trainer
