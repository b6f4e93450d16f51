#include <memory>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "cli/commands.h"
#include "cli/completion_scripts.h"
#include "config/wording.h"
#include "training/console.h"

namespace peertrain::trainer {
namespace {

ArgumentSyntax SyntaxOf(const CLI::Option& option) {
  using Value = ArgumentSyntax::Value;
  ArgumentSyntax syntax = {.help = option.get_description()};
  for (const std::string& name : option.get_snames()) syntax.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) syntax.names.push_back("--" + name);
  if (option.get_items_expected_max() == 0) return syntax;
  const std::string type = option.get_type_name();
  if (type.find('|') != std::string::npos) {
    syntax.value = Value::kChoice;
    syntax.choices = absl::StrSplit(type, '|');
  } else if (type == "FILE" || type == "PATH") {
    syntax.value = Value::kFile;
  } else {
    syntax.value = type == "DIR" ? Value::kFolder : Value::kText;
  }
  return syntax;
}

ProgramSyntax SyntaxOf(const CLI::App& app) {
  ProgramSyntax program;
  for (const CLI::Option* option : app.get_options()) program.flags.push_back(SyntaxOf(*option));
  for (const Command& command : kCommands) {
    const CLI::App& declared = *app.get_subcommand(command.name);
    CommandSyntax syntax = {.names = declared.get_aliases(), .help = declared.get_description()};
    syntax.names.insert(syntax.names.begin(), command.name);
    for (const CLI::Option* option : declared.get_options()) {
      (option->get_positional() ? syntax.positionals : syntax.flags).push_back(SyntaxOf(*option));
    }
    if (command.takes_overrides) {
      std::vector<std::string> keys = {"train", "dev", "vectors", "init_tok2vec"};
      if (syntax.names[0] == "pretrain") keys = {"raw_text", "vectors"};
      for (const std::string& key : keys) {
        syntax.flags.push_back({.names = {"--paths." + key},
                                .help = "In place of the config's",
                                .value = ArgumentSyntax::Value::kFile});
      }
    }
    program.commands.push_back(std::move(syntax));
  }
  return program;
}

absl::Status PrintCompletion(const CLI::App& app, const std::string& shell) {
  const auto write = shell == "bash"   ? BashCompletion
                     : shell == "zsh"  ? ZshCompletion
                     : shell == "fish" ? FishCompletion
                                       : nullptr;
  if (write == nullptr) return BadInput(Excerpt(shell), " is unknown: use bash, zsh or fish");
  PrintLine(write(SyntaxOf(app)));
  return absl::OkStatus();
}

}  // namespace

CommandAction DeclareCompletion(CLI::App& command) {
  command.description("Print a script that completes these commands in a shell");
  command.footer("Example:\n  source <(peertrain completion bash)");
  const auto shell = std::make_shared<std::string>();
  command.add_option("shell", *shell)->type_name("bash|zsh|fish")->required();
  return [&command, shell](const Invocation&) {
    return PrintCompletion(*command.get_parent(), *shell);
  };
}

}  // namespace peertrain::trainer
