#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "config/wording.h"

namespace peertrain::trainer {
namespace {

constexpr int kMaxWorkers = 1024;
constexpr int kMaxThreads = 1024;
constexpr int kMaxBatchesPerUpdate = 4096;

constexpr char kTrainFooter[] = R"(Any config value can be changed with --section.key VALUE.

Example:
  peertrain train config.cfg --workers 2 --output out \
      --paths.train train.spacy --paths.dev dev.spacy)";

// Flags of which this version has one value, or none.
struct FixedFlags {
  int gpu_id = -1;
  std::string mode = "sync";
  std::string precision = "fp32";
};

CLI::Validator Count(int most) {
  const auto check = [most](const std::string& text) -> std::string {
    int count = 0;
    if (absl::SimpleAtoi(text, &count) && count >= 1 && count <= most) return "";
    return absl::StrCat(Excerpt(text), " is not a whole number from 1 to ", most);
  };
  return {check, ""};
}

// An unset shell variable must not read as a flag that was left out.
CLI::Validator Path() {
  return {[](const std::string& text) -> std::string { return text.empty() ? "is empty" : ""; },
          ""};
}

CLI::Option* AddPath(CLI::App& app, const std::string& names, const std::string& kind,
                     std::string& path, const std::string& help) {
  return app.add_option(names, path, help)->type_name(kind)->check(Path());
}

CLI::App* AddTrain(CLI::App& app, TrainCommand& command, FixedFlags& fixed) {
  TrainOptions& options = command.options;
  CLI::App* train = app.add_subcommand("train", "Train a pipeline from a spaCy config");
  train->footer(kTrainFooter);
  AddPath(*train, "config", "FILE", options.config_file, "A spaCy config, filled or not")
      ->required();
  AddPath(*train, "-o,--output,--output-path", "DIR", options.output,
          "The folder for the models, metrics.jsonl and summary.json");
  train->add_option("-w,--workers,--n-workers", command.workers, "Worker processes (default: 1)")
      ->type_name("N")
      ->check(Count(kMaxWorkers));
  train->add_option("--threads", command.threads, "Per worker (default: its share of the cores)")
      ->type_name("T")
      ->check(Count(kMaxThreads));
  train
      ->add_option("--batches-per-update", options.batches_per_update,
                   "Default: N. With the same K and T, any N gives the same model")
      ->type_name("K")
      ->check(Count(kMaxBatchesPerUpdate));
  train->add_flag_callback(
      "--no-scale-lr", [&options] { options.scale_learn_rate = false; },
      "Do not multiply Adam's rate by the square root of K");
  AddPath(*train, "--tokenizer", "DIR", options.tokenizer,
          "Take the tokenizer's rules from this spaCy pipeline");
  train->add_flag("-V,--verbose", options.verbosity,
                  "Show the settings and each label's scores; -VV, each batch too");
  train->add_option("-g,--gpu-id", fixed.gpu_id, "Only -1, the CPU")->type_name("ID");
  train->add_option("--mode", fixed.mode, "Only sync")->type_name("M");
  train->add_option("--precision", fixed.precision, "Only fp32")->type_name("P");
  train->add_option("--gpus")->group("");
  train->add_flag("--resume")->group("");
  return train;
}

absl::Status CheckFixedFlags(const CLI::App& train, const FixedFlags& fixed) {
  if (fixed.gpu_id != -1 || train.count("--gpus") > 0) {
    return BadInput("this version lacks GPU training: leave out ",
                    fixed.gpu_id != -1 ? "--gpu-id" : "--gpus", " to train on the CPU");
  }
  if (fixed.mode != "sync") {
    return BadInput("this version lacks --mode ", fixed.mode, ": use --mode sync");
  }
  if (fixed.precision != "fp32") {
    return BadInput("this version lacks --precision ", fixed.precision, ": use --precision fp32");
  }
  if (train.count("--resume") > 0) {
    return BadInput("this version lacks --resume: leave it out to train from the start");
  }
  return absl::OkStatus();
}

CLI::App* AddEvaluate(CLI::App& app, InferenceOptions& options) {
  CLI::App* evaluate = app.add_subcommand("evaluate", "Score a pipeline on annotated documents");
  AddPath(*evaluate, "model", "DIR", options.model, "A pipeline from peertrain or spaCy")
      ->required();
  AddPath(*evaluate, "data", "PATH", options.input, "A .spacy file, or a folder of them")
      ->required();
  AddPath(*evaluate, "-o,--output", "FILE", options.output, "Also write the scores as JSON");
  return evaluate;
}

void AddPredict(CLI::App& app, InferenceOptions& options) {
  CLI::App* predict = app.add_subcommand("predict", "Find the entities in texts");
  predict->alias("parse");
  AddPath(*predict, "model", "DIR", options.model, "A pipeline from peertrain or spaCy")
      ->required();
  AddPath(*predict, "input", "PATH", options.input,
          R"(.spacy, a folder of them, .jsonl with "text", or a text on each line)")
      ->required();
  AddPath(*predict, "-o,--output", "FILE", options.output, "A .jsonl or .spacy file")->required();
  predict
      ->add_option("-w,--workers,--n-workers", options.threads,
                   "Threads (default: all cores); the output is the same for any")
      ->type_name("N")
      ->check(Count(kMaxThreads));
}

}  // namespace

absl::StatusOr<Command> ParseCommandLine(std::vector<std::string> arguments) {
  CLI::App app("Trains spaCy entity recognizers on many processes, and runs them.", "peertrain");
  app.set_version_flag("--version", "peertrain " PEERTRAIN_VERSION);
  app.require_subcommand(1);
  TrainCommand training;
  FixedFlags fixed;
  InferenceOptions inference{.threads = UsableCores()};
  const CLI::App* train = AddTrain(app, training, fixed);
  const CLI::App* evaluate = AddEvaluate(app, inference);
  AddPredict(app, inference);

  const std::vector<std::string> names = {"train", "evaluate", "predict", "parse"};
  const std::string name = arguments.empty() ? "" : arguments[0];
  const bool is_command = std::find(names.begin(), names.end(), name) != names.end();
  if (!is_command && !name.starts_with('-')) {
    return BadInput(name.empty() ? "no command was given" : Excerpt(name) + " is no command", ": ",
                    Suggest(name, names), "\nSee `peertrain --help`.");
  }
  if (name == "train") {
    ASSIGN_OR_RETURN(training.options.overrides, TakeOverrides(arguments));
  }
  try {
    std::reverse(arguments.begin(), arguments.end());
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    return PrintCommand{app.help()};
  } catch (const CLI::CallForVersion& version) {
    return PrintCommand{version.what()};
  } catch (const CLI::ParseError& error) {
    return BadInput(error.what(), "\nSee `peertrain ", is_command ? name + " " : "", "--help`.");
  }

  if (evaluate->parsed()) return EvaluateCommand{inference};
  if (!train->parsed()) return PredictCommand{inference};
  RETURN_IF_ERROR(CheckFixedFlags(*train, fixed));
  return training;
}

}  // namespace peertrain::trainer
