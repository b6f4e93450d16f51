#include <memory>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/launcher_flags.h"
#include "config/wording.h"
#include "training/train.h"

namespace peertrain::trainer {
namespace {

constexpr int kMaxBatchesPerUpdate = 4096;
constexpr int kMaxStaleness = 64;
constexpr int kMaxLocalSteps = 1 << 16;

constexpr char kTrainFooter[] = R"(Any config value can be changed with --section.key VALUE.

Example:
  peertrain train config.cfg --workers 2 --output out \
      --paths.train train.spacy --paths.dev dev.spacy)";

constexpr char kPretrainFooter[] = R"(Any config value can be changed with --section.key VALUE.
A config without [pretraining] gets spaCy's defaults.

Example:
  peertrain pretrain config.cfg --workers 2 --output pretrained --paths.raw_text text.jsonl
  peertrain train config.cfg --paths.init_tok2vec pretrained/model-last.bin ...)";

struct TrainFlags {
  TrainOptions options;
  LaunchRequest launch;
  // These are looked at once all are known.
  std::optional<std::string> gpu_id;
  std::string mode = "sync";
  std::string wire = "fp32";
  std::string precision = "fp32";
};

// The type name of a flag for Choose.
template <typename Choice>
std::string ChoiceNames(std::span<const Choice> choices) {
  return absl::StrJoin(choices, "|",
                       [](std::string* out, Choice choice) { *out += NameOf(choice); });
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

void AddModeFlags(CLI::App& train, ModeOptions& exchange, TrainFlags& flags) {
  train.add_option("--mode", flags.mode, "How workers agree (default: sync)")
      ->type_name(ChoiceNames<Mode>(kModes));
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
  train.add_option("--wire", flags.wire, "How floats travel (default: fp32)")
      ->type_name(ChoiceNames<Wire>(kWires));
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

void AddTrainFlags(CLI::App& train, TrainFlags& flags) {
  TrainOptions& options = flags.options;
  AddPath(train, "config", "FILE", options.config_file, "A spaCy config, filled or not")
      ->required();
  // spaCy's pretrain takes the folder as its second argument.
  AddPath(train,
          options.pretrain ? "output_dir,-o,--output,--output-path" : "-o,--output,--output-path",
          "DIR", options.output, "The folder for the models, metrics, summary and checkpoints");
  train
      .add_option("-w,--workers,--n-workers", flags.launch.workers, "Worker processes (default: 1)")
      ->type_name("N")
      ->check(Count(kMaxWorkers));
  train
      .add_option("--threads", flags.launch.threads, "Per worker (default: its share of the cores)")
      ->type_name("T")
      ->check(Count(kMaxThreads));
  train
      .add_option("--batches-per-update", options.exchange.batches_per_update,
                  "Default: N. With the same K and T, any N gives the same model")
      ->type_name("K")
      ->check(Count(kMaxBatchesPerUpdate));
  AddModeFlags(train, options.exchange, flags);
  train.add_flag_callback(
      "--no-scale-lr", [&options] { options.exchange.no_scale_lr = true; },
      "Do not multiply Adam's rate by the square root of K");
  train.add_flag_callback(
      "--no-word-dropout", [&options] { options.no_word_dropout = true; },
      "Do not hide rare words from an NER while it trains");
  AddPath(train, "--tokenizer", "DIR", options.tokenizer,
          "Take the tokenizer's rules from this spaCy pipeline");
  train.add_flag("-V,--verbose", options.verbosity,
                 "Show the settings and each label's scores; -VV, each batch too");
  AddGpus(train, flags.launch.gpus,
          "Such as 0,2,5, or all, or none (default: all, if there are any)");
  train
      .add_option("-g,--gpu-id", flags.gpu_id,
                  "One GPU for each worker from this id on; -1 for the CPU")
      ->type_name("ID")
      ->check(NotEmpty())
      ->excludes("--gpus");
  train
      .add_option("--precision", flags.precision,
                  "Default: fp32. The others need a GPU, or bf16 a transformer")
      ->type_name(ChoiceNames<Precision>(kPrecisions));
  AddMicroBatch(train, options.micro_batch);
  AddMaxMemory(train, options.max_memory);
  train.add_flag_callback(
      "--no-graphs", [&options] { options.compute.graphs = false; },
      "Do not replay batches as CUDA graphs; the model is the same");
  AddRecoveryFlags(train, options.recovery);
  AddLauncherFlags(train);
}

absl::StatusOr<std::string> GpusFromId(const std::string& text) {
  int id = 0;
  if (absl::SimpleAtoi(text, &id) && id >= -1) return id < 0 ? "none" : absl::StrCat(id, "+");
  return BadInput(
      "--gpu-id ", Excerpt(text),
      " is no GPU's id: give a number from 0 on, or -1 for the CPU; --gpus takes a list");
}

absl::Status RunTrain(const CLI::App& train, TrainFlags& flags, const Invocation& invocation) {
  if (flags.gpu_id) {
    ASSIGN_OR_RETURN(flags.launch.gpus, GpusFromId(*flags.gpu_id));
  }
  TrainOptions& options = flags.options;
  options.overrides = invocation.overrides;
  ASSIGN_OR_RETURN(options.compute.precision,
                   Choose<Precision>("--precision", flags.precision, kPrecisions));
  options.precision_given = train.count("--precision") > 0;
  ASSIGN_OR_RETURN(options.exchange.mode, Choose<Mode>("--mode", flags.mode, kModes));
  ASSIGN_OR_RETURN(options.exchange.wire, Choose<Wire>("--wire", flags.wire, kWires));
  RETURN_IF_ERROR(options.exchange.Check());
  RETURN_IF_ERROR(options.recovery.Check(options.output));
  ASSIGN_OR_RETURN(options.placement, PlaceOrLaunch(train, flags.launch, invocation.arguments));
  return Train(options);
}

CommandAction DeclareJob(CLI::App& command, bool pretrain) {
  const auto flags = std::make_shared<TrainFlags>();
  flags->options.pretrain = pretrain;
  AddTrainFlags(command, *flags);
  return [&command, flags](const Invocation& invocation) {
    return RunTrain(command, *flags, invocation);
  };
}

}  // namespace

CommandAction DeclareTrain(CLI::App& command) {
  command.description("Train a pipeline from a spaCy config");
  command.footer(kTrainFooter);
  return DeclareJob(command, /*pretrain=*/false);
}

CommandAction DeclarePretrain(CLI::App& command) {
  command.description("Pretrain a config's tok2vec on raw text");
  command.footer(kPretrainFooter);
  return DeclareJob(command, /*pretrain=*/true);
}

}  // namespace peertrain::trainer
