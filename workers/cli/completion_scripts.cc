#include "cli/completion_scripts.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace peertrain::trainer {
namespace {

using ValueKind = ArgumentSyntax::Value;

constexpr char kBashFrame[] = R"sh(# Written by `peertrain completion bash`.
_peertrain() {
  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} choices=
  # Bash makes three words of --flag=value.
  if [[ $word == = ]]; then
    word=
  elif [[ $previous == = ]]; then
    previous=${COMP_WORDS[COMP_CWORD - 2]}
  fi
  if ((COMP_CWORD == 1)); then
    choices='<first>'
  else
    case ${COMP_WORDS[1]} in
<cases>    esac
  fi
  COMPREPLY=($(compgen -W "$choices" -- "$word"))
}
complete -F _peertrain peertrain)sh";

constexpr char kZshFrame[] = R"sh(#compdef peertrain
# Written by `peertrain completion zsh`.
_peertrain() {
  if ((CURRENT == 2)); then
    local -a first=(<first>
    )
    _describe command first
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
<cases>  esac
}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
  _peertrain "$@"
else
  compdef _peertrain peertrain
fi)sh";

// __fish_seen_subcommand_from would take a folder named `train` for the command.
constexpr char kFishOpening[] = R"sh(# Written by `peertrain completion fish`.
function __peertrain_runs
    set -l words (commandline -opc)
    contains -- "$words[2]" $argv
end)sh";

std::string AllNames(const std::vector<ArgumentSyntax>& flags) {
  return absl::StrJoin(flags, " ", [](std::string* out, const ArgumentSyntax& flag) {
    *out += absl::StrJoin(flag.names, " ");
  });
}

std::string BashOffer(const ArgumentSyntax& argument) {
  if (argument.value == ValueKind::kFile) return "compopt -o default";
  if (argument.value == ValueKind::kFolder) return "compopt -o dirnames";
  return absl::StrCat("choices='", absl::StrJoin(argument.choices, " "), "'");
}

std::string ZshQuote(const std::string& text) {
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", R"('\'')"}}), "'");
}

std::string ZshOffer(const ArgumentSyntax& argument) {
  if (argument.value == ValueKind::kFile) return ":file:_files";
  if (argument.value == ValueKind::kFolder) return ":folder:_files -/";
  if (argument.value == ValueKind::kText) return ":value: ";
  return absl::StrCat(":value:(", absl::StrJoin(argument.choices, " "), ")");
}

std::string FishQuote(const std::string& text) {
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"'", "\\'"}}), "'");
}

std::string FishOffer(const ArgumentSyntax& argument) {
  if (argument.value == ValueKind::kFile) return " -F";
  if (argument.value == ValueKind::kFolder) return " -f -a '(__fish_complete_directories)'";
  if (argument.value == ValueKind::kText) return " -f";
  return absl::StrCat(" -f -a '", absl::StrJoin(argument.choices, " "), "'");
}

std::string FishFlag(const ArgumentSyntax& flag) {
  std::string text;
  for (const std::string& name : flag.names) {
    text += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
  }
  if (flag.value != ValueKind::kNone) text += " -r" + FishOffer(flag);
  return text + " -d " + FishQuote(flag.help);
}

}  // namespace

std::string BashCompletion(const ProgramSyntax& program) {
  std::string first;
  std::string cases;
  for (const CommandSyntax& command : program.commands) {
    first += command.names[0] + " ";
    absl::StrAppend(&cases, "      ", absl::StrJoin(command.names, " | "), ")\n",
                    "        case $previous in\n");
    for (const ArgumentSyntax& flag : command.flags) {
      if (flag.value == ValueKind::kNone) continue;
      absl::StrAppend(&cases, "          ", absl::StrJoin(flag.names, " | "), ") ", BashOffer(flag),
                      " ;;\n");
    }
    absl::StrAppend(&cases, "          *)\n            if [[ $word == -* ]]; then\n",
                    "              choices='", AllNames(command.flags), "'\n");
    if (!command.positionals.empty()) cases += "            else\n";
    for (const ArgumentSyntax& positional : command.positionals) {
      absl::StrAppend(&cases, "              ", BashOffer(positional), "\n");
    }
    cases += "            fi ;;\n        esac ;;\n";
  }
  return absl::StrReplaceAll(kBashFrame,
                             {{"<first>", first + AllNames(program.flags)}, {"<cases>", cases}});
}

std::string ZshCompletion(const ProgramSyntax& program) {
  std::string first;
  std::string cases;
  for (const CommandSyntax& command : program.commands) {
    first += "\n      " + ZshQuote(command.names[0] + ":" + command.help);
    absl::StrAppend(&cases, "    ", absl::StrJoin(command.names, " | "), ")\n      _arguments");
    for (const ArgumentSyntax& flag : command.flags) {
      const std::string help = absl::StrReplaceAll(flag.help, {{"\\", "\\\\"}, {"]", "\\]"}});
      for (const std::string& name : flag.names) {
        const bool has_value = flag.value != ValueKind::kNone;
        // Not before a path, whose ~ would then stay as it is.
        const char* joint = flag.value == ValueKind::kChoice && name.starts_with("--") ? "=" : "";
        cases += " \\\n        " + ZshQuote(absl::StrCat(name, joint, "[", help, "]",
                                                         has_value ? ZshOffer(flag) : ""));
      }
    }
    for (const ArgumentSyntax& positional : command.positionals) {
      cases += " \\\n        " + ZshQuote(ZshOffer(positional));
    }
    cases += " ;;\n";
  }
  for (const ArgumentSyntax& flag : program.flags) {
    first += "\n      " + ZshQuote(flag.names.back() + ":" + flag.help);
  }
  return absl::StrReplaceAll(kZshFrame, {{"<first>", first}, {"<cases>", cases}});
}

std::string FishCompletion(const ProgramSyntax& program) {
  std::string script = kFishOpening;
  const auto add = [&](const std::string& condition, const std::string& what) {
    absl::StrAppend(&script, "\ncomplete -c peertrain -n '", condition, "'", what);
  };
  for (const ArgumentSyntax& flag : program.flags) add("__fish_use_subcommand", FishFlag(flag));
  for (const CommandSyntax& command : program.commands) {
    add("__fish_use_subcommand", " -f -a " + command.names[0] + " -d " + FishQuote(command.help));
    const std::string chosen = "__peertrain_runs " + absl::StrJoin(command.names, " ");
    add(chosen, " -f");
    for (const ArgumentSyntax& flag : command.flags) add(chosen, FishFlag(flag));
    for (const ArgumentSyntax& positional : command.positionals) add(chosen, FishOffer(positional));
  }
  return script;
}

}  // namespace peertrain::trainer
