#include <filesystem>
#include <memory>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/starter_config.h"
#include "config/wording.h"
#include "io/files.h"
#include "training/console.h"

namespace peertrain::trainer {
namespace {

struct InitFlags {
  std::string output;
  std::string pipeline = "ner";
  std::string optimize = "efficiency";
  bool force = false;
  StarterChoices choices;
};

// spaCy's command is `init config FILE`, and that works here too.
absl::StatusOr<std::string> OutputOf(const std::string& first,
                                     const std::vector<std::string>& rest) {
  if (rest.empty()) return first;
  if (first == "vectors") {
    return BadInput("vectors need no conversion: name their file with --vectors, or with ",
                    "--paths.vectors when you train");
  }
  if (first == "fill-config")
    return BadInput("a config need not be filled: train from it as it is");
  const auto is_flag = [](const std::string& word) { return word.starts_with('-') && word != "-"; };
  const auto flag = std::ranges::find_if(rest, is_flag);
  if (first == "config" && rest.size() == 1 && flag == rest.end()) return rest[0];
  return BadInput(Excerpt(flag != rest.end() ? *flag : rest.back()),
                  " was not expected\nSee `peertrain init --help`.");
}

// Checked in the parse, so that `init -o FILE` is not told that its output is missing.
std::string CheckOptimize(const std::string& text) {
  if (text == "efficiency" || text == "accuracy") return "";
  return Excerpt(text) + " is unknown: use efficiency or accuracy. The file's name takes no flag";
}

absl::Status RunInit(const CLI::App& init, InitFlags& flags) {
  ASSIGN_OR_RETURN(const std::string output, OutputOf(flags.output, init.remaining()));
  StarterChoices& choices = flags.choices;
  choices.for_accuracy = flags.optimize == "accuracy";
  choices.components = absl::StrSplit(flags.pipeline, absl::ByAnyChar(", "), absl::SkipEmpty());
  // It is added where it is needed.
  std::erase(choices.components, "tok2vec");
  ASSIGN_OR_RETURN(const std::string config, StarterConfig(choices));
  if (output == "-") {
    PrintLine(config.substr(0, config.size() - 1));
    return absl::OkStatus();
  }
  std::error_code ignored;
  if (!flags.force && std::filesystem::is_regular_file(output, ignored)) {
    return BadInput(output, " exists: add --force to replace it");
  }
  RETURN_IF_ERROR(WriteFileAtomically(output, config));
  PrintLine(absl::StrCat("Wrote ", output, ". Give it to `peertrain check`, and then to ",
                         "`peertrain train`,\nwith --paths.train and --paths.dev for your data."));
  if (choices.for_accuracy && choices.vectors.empty()) {
    PrintLine("It has no static vectors. --vectors adds them.");
  }
  return absl::OkStatus();
}

}  // namespace

CommandAction DeclareInit(CLI::App& command) {
  command.description("Write a config to start from");
  command.footer("Example:\n  peertrain init config.cfg --lang de --pipeline tagger,ner");
  command.allow_extras();
  const auto flags = std::make_shared<InitFlags>();
  AddPath(command, "output", "FILE", flags->output, "The config, or - for stdout")->required();
  command.add_option("-l,--lang", flags->choices.lang, "spaCy's code for it (default: en)")
      ->type_name("LANGUAGE");
  command.add_option("-p,--pipeline", flags->pipeline, "Components, with commas (default: ner)")
      ->type_name(absl::StrJoin(kStarterComponents, "|"));
  command.add_option("-o,--optimize", flags->optimize, "Default: efficiency, a smaller model")
      ->type_name("efficiency|accuracy")
      ->check(CLI::Validator(CheckOptimize, ""));
  AddPath(command, "--vectors", "PATH", flags->choices.vectors,
          "Static vectors: a pipeline, a package, or word2vec, GloVe or fastText");
  command.add_flag("-F,--force", flags->force, "Replace the file if it exists");
  return [&command, flags](const Invocation&) { return RunInit(command, *flags); };
}

}  // namespace peertrain::trainer
