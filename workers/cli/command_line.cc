#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <optional>
#include <span>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "config/wording.h"

namespace peertrain::trainer {
namespace {

constexpr int kMaxBatchesPerUpdate = 4096;
constexpr int kMaxStaleness = 64;
constexpr int kMaxLocalSteps = 1 << 16;
constexpr int kMaxMicroBatch = 1 << 24;

constexpr double kMaxIntervalSeconds = 1e6;

struct LauncherFlag {
  const char* name;
  const char* kind;
  const char* help;
  // What takes its place where a scheduler starts the workers, or null.
  const char* variable = nullptr;
};

// The launcher checks their values.
constexpr LauncherFlag kLauncherFlags[] = {
    {"--max-restarts", "R", "With --workers: how many lost workers are replaced"},
    {"--min-workers", "M", "With --workers: the fewest that the job goes on with"},
    {"--heartbeat", "SECONDS", "With --workers: the silence after which one is given up",
     "PEERTRAIN_HEARTBEAT"},
    {"--join-timeout", "SECONDS", "With --workers: the longest wait for all to arrive",
     "PEERTRAIN_JOIN_TIMEOUT"},
    {"--stall-warning", "SECONDS", "With --workers: the wait after which a late one is named",
     "PEERTRAIN_STALL_WARNING"},
    {"--trace", "FILE", "With --workers: write their timelines, for Perfetto", "PEERTRAIN_TRACE"},
    {"--metrics", "[HOST:]PORT", "With --workers: serve Prometheus metrics"}};

constexpr char kTrainFooter[] = R"(Any config value can be changed with --section.key VALUE.

Example:
  peertrain train config.cfg --workers 2 --output out \
      --paths.train train.spacy --paths.dev dev.spacy)";

// Flags that are looked at once all are known.
struct TrainFlags {
  std::optional<std::string> gpu_id;
  std::string mode = "sync";
  std::string wire = "fp32";
  std::string precision = "fp32";
};

CLI::Validator Count(int most, int least = 1) {
  const auto check = [=](const std::string& text) -> std::string {
    int count = 0;
    if (absl::SimpleAtoi(text, &count) && count >= least && count <= most) return "";
    return absl::StrCat(Excerpt(text), " is not a whole number from ", least, " to ", most);
  };
  return {check, ""};
}

CLI::Validator Seconds() {
  const auto check = [](const std::string& text) -> std::string {
    double seconds = 0;
    if (absl::SimpleAtod(text, &seconds) && seconds >= 0 && seconds <= kMaxIntervalSeconds)
      return "";
    return absl::StrCat(Excerpt(text), " is not a number of seconds from 0 to ",
                        static_cast<int>(kMaxIntervalSeconds));
  };
  return {check, ""};
}

// An unset shell variable must not read as a flag that was left out.
CLI::Validator NotEmpty() {
  return {[](const std::string& text) -> std::string { return text.empty() ? "is empty" : ""; },
          ""};
}

CLI::Option* AddPath(CLI::App& app, const std::string& names, const std::string& kind,
                     std::string& path, const std::string& help) {
  return app.add_option(names, path, help)->type_name(kind)->check(NotEmpty());
}

void AddGpus(CLI::App& app, std::string& gpus, const std::string& help) {
  app.add_option("--gpus", gpus, help)->type_name("LIST")->check(NotEmpty());
}

void AddModeFlags(CLI::App& train, ModeOptions& exchange, TrainFlags& flags) {
  train.add_option("--mode", flags.mode, "sync (default), stale, async or local")->type_name("M");
  train
      .add_option("--staleness", exchange.staleness,
                  absl::StrCat("stale, async: how many updates old values may be (default: ",
                               kDefaultStaleness, ")"))
      ->type_name("S")
      ->check(Count(kMaxStaleness, /*least=*/0));
  train
      .add_option("--local-steps", exchange.local_steps,
                  absl::StrCat("local: a worker's steps between updates (default: ",
                               kDefaultLocalSteps, ")"))
      ->type_name("H")
      ->check(Count(kMaxLocalSteps));
  train.add_option("--wire", flags.wire, "How floats travel: fp32 (default), bf16 or int8")
      ->type_name("W");
  train
      .add_option("--owners", exchange.owners,
                  "How many workers hold parameters (default: all); the model is the same")
      ->type_name("M")
      ->check(Count(kMaxWorkers));
}

void AddRecoveryFlags(CLI::App& train, RecoveryOptions& recovery) {
  train.add_flag_callback(
      "--resume", [&recovery] { recovery.start = Recovery::Start::kResume; },
      "Go on from the output's last checkpoint, with any number of workers");
  train
      .add_flag_callback(
          "--overwrite", [&recovery] { recovery.start = Recovery::Start::kOverwrite; },
          "Replace the run that the output holds")
      ->excludes("--resume");
  train.add_flag("--allow-inexact", recovery.allow_inexact,
                 "Resume or join with other arithmetic, or resume with another K");
  train
      .add_option("--checkpoint-every", recovery.checkpoint_seconds,
                  "To disk (default: 30, or more to cost under 3%)")
      ->type_name("SECONDS")
      ->check(Seconds());
  train
      .add_option("--snapshot-every", recovery.snapshot_seconds,
                  "To a peer's memory (default: 1, or more to cost under 3%)")
      ->type_name("SECONDS")
      ->check(Seconds());
  train
      .add_flag_callback(
          "--no-snapshots", [&recovery] { recovery.snapshots = false; },
          "After a loss, go back as far as the last checkpoint")
      ->excludes("--snapshot-every");
}

CLI::App* AddTrain(CLI::App& app, TrainCommand& command, TrainFlags& flags) {
  TrainOptions& options = command.options;
  CLI::App* train = app.add_subcommand("train", "Train a pipeline from a spaCy config");
  train->footer(kTrainFooter);
  AddPath(*train, "config", "FILE", options.config_file, "A spaCy config, filled or not")
      ->required();
  AddPath(*train, "-o,--output,--output-path", "DIR", options.output,
          "The folder for the models, metrics, summary and checkpoints");
  train->add_option("-w,--workers,--n-workers", command.workers, "Worker processes (default: 1)")
      ->type_name("N")
      ->check(Count(kMaxWorkers));
  train->add_option("--threads", command.threads, "Per worker (default: its share of the cores)")
      ->type_name("T")
      ->check(Count(kMaxThreads));
  train
      ->add_option("--batches-per-update", options.exchange.batches_per_update,
                   "Default: N. With the same K and T, any N gives the same model")
      ->type_name("K")
      ->check(Count(kMaxBatchesPerUpdate));
  AddModeFlags(*train, options.exchange, flags);
  train->add_flag_callback(
      "--no-scale-lr", [&options] { options.exchange.no_scale_lr = true; },
      "Do not multiply Adam's rate by the square root of K");
  AddPath(*train, "--tokenizer", "DIR", options.tokenizer,
          "Take the tokenizer's rules from this spaCy pipeline");
  train->add_flag("-V,--verbose", options.verbosity,
                  "Show the settings and each label's scores; -VV, each batch too");
  AddGpus(*train, command.gpus, "Such as 0,2,5, or all, or none (default: all, if there are any)");
  train
      ->add_option("-g,--gpu-id", flags.gpu_id,
                   "One GPU for each worker from this id on; -1 for the CPU")
      ->type_name("ID")
      ->check(NotEmpty())
      ->excludes("--gpus");
  train->add_option("--precision", flags.precision, "fp32 (default); on a GPU also tf32 or bf16")
      ->type_name("P");
  train
      ->add_option("--micro-batch", options.micro_batch,
                   "Compute a larger batch in several passes, to save memory")
      ->type_name("WORDS")
      ->check(Count(kMaxMicroBatch));
  train->add_flag_callback(
      "--no-graphs", [&options] { options.compute.graphs = false; },
      "Do not replay batches as CUDA graphs; the model is the same");
  AddRecoveryFlags(*train, options.recovery);
  for (const LauncherFlag& flag : kLauncherFlags) {
    train->add_option(flag.name)->description(flag.help)->type_name(flag.kind)->check(NotEmpty());
  }
  return train;
}

absl::StatusOr<std::string> GpusFromId(const std::string& text) {
  int id = 0;
  if (absl::SimpleAtoi(text, &id) && id >= -1) return id < 0 ? "none" : absl::StrCat(id, "+");
  return BadInput(
      "--gpu-id ", Excerpt(text),
      " is no GPU's id: give a number from 0 on, or -1 for the CPU; --gpus takes a list");
}

template <typename Choice>
absl::StatusOr<Choice> Choose(const char* flag, const std::string& text,
                              std::span<const Choice> choices) {
  std::string names;
  for (const Choice choice : choices) {
    if (text == NameOf(choice)) return choice;
    if (!names.empty()) names += choice == choices.back() ? " or " : ", ";
    names += NameOf(choice);
  }
  return BadInput(flag, " ", Excerpt(text), " is unknown: use ", names);
}

absl::Status ApplyFlags(const CLI::App& train, const TrainFlags& flags, TrainCommand& command) {
  if (flags.gpu_id) {
    ASSIGN_OR_RETURN(command.gpus, GpusFromId(*flags.gpu_id));
  }
  ASSIGN_OR_RETURN(command.options.compute.precision,
                   Choose<Precision>("--precision", flags.precision, kPrecisions));
  ModeOptions& exchange = command.options.exchange;
  ASSIGN_OR_RETURN(exchange.mode, Choose<Mode>("--mode", flags.mode, kModes));
  ASSIGN_OR_RETURN(exchange.wire, Choose<Wire>("--wire", flags.wire, kWires));
  RETURN_IF_ERROR(exchange.Check());
  command.options.precision_given = train.count("--precision") > 0;
  for (const LauncherFlag& flag : kLauncherFlags) {
    for (const std::string& value : train.get_option(flag.name)->results()) {
      command.launcher_flags.insert(command.launcher_flags.end(), {flag.name, value});
    }
  }
  return command.options.recovery.Check(command.options.output);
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
  TrainFlags flags;
  DoctorCommand examination;
  InferenceOptions inference{.threads = UsableCores()};
  const CLI::App* train = AddTrain(app, training, flags);
  const CLI::App* evaluate = AddEvaluate(app, inference);
  AddPredict(app, inference);
  CLI::App* doctor = app.add_subcommand("doctor", "Check this host's CPU, GPUs and kernels");
  AddGpus(*doctor, examination.gpus, "Such as 0,2,5, or none (default: all that there are)");

  const std::vector<std::string> names = {"train", "evaluate", "predict", "parse", "doctor"};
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
  if (doctor->parsed()) return examination;
  if (!train->parsed()) return PredictCommand{inference};
  RETURN_IF_ERROR(ApplyFlags(*train, flags, training));
  return training;
}

absl::Status RefuseLauncherFlag(const std::string& name, bool has_coordinator) {
  if (!has_coordinator) {
    return BadInput(name, " is for the launcher: add --workers N, which starts one");
  }
  const char* variable = std::ranges::find(kLauncherFlags, name, &LauncherFlag::name)->variable;
  return BadInput(name, " is for the launcher: give it to peertrain-launch, before the config or ",
                  "command. Under srun, mpirun or torchrun, which need no launcher, ",
                  variable ? absl::StrCat("set ", variable, " instead") : "leave it out");
}

std::vector<std::string> WithoutLauncherFlags(const std::vector<std::string>& arguments) {
  std::vector<std::string> others;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string name = arguments[i].substr(0, arguments[i].find('='));
    // The launcher hands these on, and one that joins may have others.
    const bool is_of_host =
        name == "--threads" || name == "--gpus" || name == "--gpu-id" || name == "-g";
    if (!is_of_host &&
        std::ranges::none_of(kLauncherFlags, [&](const auto& flag) { return name == flag.name; })) {
      others.push_back(arguments[i]);
    } else if (name == arguments[i]) {
      ++i;
    }
  }
  return others;
}

}  // namespace peertrain::trainer
