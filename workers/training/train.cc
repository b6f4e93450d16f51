#include "training/train.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "components/ner_model.h"
#include "components/size_buckets.h"
#include "config/config.h"
#include "peertrain/worker.h"
#include "training/batch_plan.h"
#include "training/console.h"
#include "training/output_folder.h"
#include "training/process.h"
#include "training/training_data.h"
#include "training/training_loop.h"

namespace peertrain::trainer {
namespace {

constexpr double kMaxRateScale = 4;
// Workers read their corpora before they join, and some may be much slower at it.
constexpr std::chrono::minutes kJoinTimeout(10);

// The mean of K gradients is √K times less noisy, so Adam can take steps that much longer. Stale
// gradients score worse with longer steps, and a local step sees only one batch.
double RateScale(const ModeOptions& exchange, const OptimizerConfig& optimizer, int quorum) {
  if (exchange.no_scale_lr || !exchange.StepsOnFreshMean() || !optimizer.adam) return 1;
  return std::min(std::sqrt(quorum), kMaxRateScale);
}

Optimizer MakeOptimizer(const OptimizerConfig& config, double scale) {
  const Schedule rate(
      absl::StrCat("training.optimizer.learn_rate times ", scale),
      [series = config.learn_rate, scale](int64_t batch) { return scale * series(batch); });
  const double l2 = config.l2_is_weight_decay ? 0 : config.l2;
  const double decay = config.l2_is_weight_decay ? config.l2 : 0;
  if (!config.adam) {
    return Sgd(
        {.learn_rate = rate, .clip_norm = config.grad_clip, .l2 = l2, .weight_decay = decay});
  }
  return Adam({.learn_rate = rate,
               .beta1 = config.beta1,
               .beta2 = config.beta2,
               .epsilon = config.epsilon,
               .clip_norm = config.grad_clip,
               .l2 = l2,
               .weight_decay = decay});
}

int64_t CountParameters(const Model& model) {
  int64_t count = 0;
  for (const ParamSpec& param : model.params()) count += param.size();
  return count;
}

// About what the library takes on a GPU, by the table in docs/architecture.md.
int64_t LibraryBytes(const Model& model, const ModeOptions& exchange, int workers, int quorum) {
  const int64_t values = CountParameters(model);
  int64_t gradient = values;
  for (const ParamSpec& param : model.params()) {
    if (param.options.row_transport) gradient += param.size();
  }
  const bool peers = workers > 1;
  const bool rounds = quorum > workers;
  const bool runs_ahead = exchange.StalenessInUse().has_value();
  int gradients = peers && (rounds || runs_ahead) ? 2 : 1;
  if (peers && exchange.mode == Mode::kStale)
    gradients = std::max(2, *exchange.StalenessInUse() + 1);
  // Peers' gradients, early sums, and the owner's own values where they are not the batch's.
  int64_t shards = (peers ? workers : 0) + (rounds || exchange.mode == Mode::kAsync ? 1 : 0) +
                   (runs_ahead || exchange.wire != Wire::kFp32 ? 1 : 0);
  int64_t models = 1 + (peers && exchange.wire == Wire::kInt8 ? 1 : 0);
  if (exchange.mode == Mode::kLocal) {
    models += 4;  // The worker's own copy, its change, and Adam's state for all of it.
  } else {
    shards += 2;  // Adam's state.
  }
  return sizeof(float) * (models * values + gradients * gradient + shards * values / workers);
}

// Only what cannot work is refused: a worker holds at least the values and their gradient.
absl::Status CheckFitsInMemory(const Model& model, const std::string& config_file) {
  const int64_t bytes = 2 * CountParameters(model) * sizeof(float);
  if (bytes <= HostMemoryBytes()) return absl::OkStatus();
  return BadInput(config_file, ": the model needs over ", FormatBytes(bytes),
                  " on each worker, and this host has ", FormatBytes(HostMemoryBytes()),
                  ": lower its rows or width");
}

void PrintWorkers(const Worker& worker) {
  for (const WorkerInfo& info : worker.workers()) {
    const std::string threads =
        worker.device().is_gpu() ? "" : FormatCount(info.threads, "thread", "threads") + ", ";
    PrintLine(absl::StrFormat("Worker %-3d %s on %s, %sshard of %s", info.rank, info.device,
                              info.host, threads, FormatBytes(info.shard_bytes)));
  }
}

void PrintDevice(const WorkerDevice& device, const TrainOptions& options, const PassSizes& sizes,
                 int64_t reserved_bytes) {
  if (!device.is_gpu()) {
    PrintLine("GPU        not used: " + device.why_cpu());
    if (!options.compute.graphs) PrintWarning("--no-graphs has no effect on the CPU");
    return;
  }
  PrintLine(absl::StrFormat("GPU        %s, graphs %s, %s reserved for micro-batches of %s words",
                            NameOf(options.compute.precision),
                            options.compute.graphs ? "on" : "off", FormatBytes(reserved_bytes),
                            FormatCount(sizes.largest)));
  if (!device.warning().empty()) PrintWarning(device.warning());
}

void PrintModel(const Model& model) {
  const int64_t count = CountParameters(model);
  PrintLine(absl::StrCat("Model      ", FormatCount(count), " parameters, ",
                         FormatBytes(count * sizeof(float))));
}

void PrintUpdates(const Worker& worker, const ModeOptions& exchange, const BatchPlan& plan,
                  double rate_scale) {
  PrintLine("Mode       " + exchange.Describe());
  const int quorum = worker.batches_per_update();
  const int workers = std::ssize(worker.workers());
  std::string line = "Updates    " + FormatCount(quorum, "batch each", "batches each");
  if (rate_scale != 1) {
    absl::StrAppendFormat(&line, "; Adam's rate is multiplied by %.3g (--no-scale-lr keeps it)",
                          rate_scale);
  }
  PrintLine(line);
  const bool in_lockstep =
      exchange.mode != Mode::kAsync && exchange.StalenessInUse().value_or(0) == 0;
  if (in_lockstep && quorum % workers != 0) {
    PrintWarning(absl::StrFormat(
        "--batches-per-update %d leaves %d of %d workers idle in an update's last round: a "
        "multiple of %d keeps all busy",
        quorum, workers - quorum % workers, workers, workers));
  }
  if (quorum > 1 && plan.batches() && *plan.batches() <= quorum) {
    const char* flag = exchange.mode == Mode::kLocal ? "--local-steps" : "--batches-per-update";
    PrintWarning(absl::StrCat("the whole job is one update of ",
                              FormatCount(*plan.batches(), "batch", "batches"), ": lower ", flag,
                              ", or train for longer"));
  }
  if (plan.discarded_docs() > 0) {
    PrintWarning(absl::StrCat("training.batcher.discard_oversize leaves ",
                              FormatCount(plan.discarded_docs(), "document", "documents"),
                              " out of the first epoch"));
  }
}

void PrintSettings(const Config& config, const TrainOptions& options, const OutputFolder* output) {
  for (const std::string& warning : config.warnings) PrintWarning(warning);
  if (const char* text = std::getenv("SPACY_CONFIG_OVERRIDES"); text != nullptr && *text != '\0') {
    PrintWarning("SPACY_CONFIG_OVERRIDES is not read: give its overrides on the command line");
  }
  if (output == nullptr) {
    PrintWarning("nothing will be saved: give --output DIR to keep it");
  } else if (output->HoldsEarlierJob()) {
    PrintWarning(absl::StrCat("the first evaluation will replace the models in ", options.output));
  }
  if (options.verbosity == 0) return;
  for (const auto& [path, value] : config.values) {
    PrintLine(absl::StrCat("Setting    ", path, " = ", value));
  }
}

}  // namespace

absl::Status Train(const TrainOptions& options) {
  const Placement& placement = options.placement;
  const ModeOptions& exchange = options.exchange;
  ASSIGN_OR_RETURN(const Config config, LoadConfig(options.config_file, options.overrides));
  const TrainingConfig& training = config.training;
  const ModelSpec& spec = config.layout.spec;
  // Before the corpora, which can take long to read.
  ASSIGN_OR_RETURN(const WorkerDevice device, WorkerDevice::Bind(placement, Runs::kOnGpuOrCpu));
  ASSIGN_OR_RETURN(LayersDevice layers,
                   LayersDevice::Open(device, placement.threads, options.compute));
  ASSIGN_OR_RETURN(const TrainingData data, LoadTrainingData(config, options.tokenizer));

  const int margin = spec.depth * spec.window_size;
  // The batches that are computed side by side; in kLocal, those of one step.
  const int quorum = exchange.batches_per_update.value_or(placement.workers);
  ASSIGN_OR_RETURN(BatchPlan plan,
                   BatchPlan::Create(data.lengths, {.batcher = training.batcher,
                                                    .seed = training.seed,
                                                    .max_steps = training.max_steps,
                                                    .max_epochs = training.max_epochs,
                                                    .batches_per_update = quorum,
                                                    .doc_overhead = margin}));
  ASSIGN_OR_RETURN(const PassSizes pass_sizes,
                   SizePasses(plan, data.lengths, margin, options.micro_batch, device.is_gpu()));

  Model model;
  const int64_t slice_rows = device.is_gpu() ? PaddedRows(pass_sizes.largest)
                                             : NerOptions::kCachedSliceRows * placement.threads;
  NerModel ner(layers.device(), spec, data.moves.classes, data.lexicon.table(), model,
               {.row_transport = true, .slice_rows = slice_rows});
  RETURN_IF_ERROR(CheckFitsInMemory(model, options.config_file));
  ASSIGN_OR_RETURN(
      const int64_t reserved_bytes,
      layers.Reserve(ner, pass_sizes, LibraryBytes(model, exchange, placement.workers, quorum)));
  SetFacts(data, model);
  model.SetFact("--precision", NameOf(options.compute.precision));
  model.SetFact("--micro-batch", absl::StrCat(options.micro_batch));
  for (const auto& [path, value] : config.values) model.SetFact(path, value);

  std::unique_ptr<OutputFolder> output;
  if (placement.rank == 0 && !options.output.empty()) {
    ASSIGN_OR_RETURN(output, OutputFolder::Open(options.output));
  }

  const double rate_scale = RateScale(exchange, training.optimizer, quorum);
  std::string library_warning;
  JobOptions job{.batches = plan.batches().value_or(kUnlimitedBatches),
                 .batches_per_update = exchange.batches_per_update.value_or(0),
                 .mode = exchange.mode,
                 .staleness = exchange.StalenessInUse(),
                 .local_steps = exchange.LocalStepsInUse(),
                 .wire = exchange.wire,
                 .seed = training.seed,
                 .pause_every = training.eval_frequency,
                 .join_timeout = kJoinTimeout,
                 .placement = placement,
                 .device = device};
  if (placement.rank == 0) job.warn = [&](const std::string& text) { library_warning = text; };
  ASSIGN_OR_RETURN(Worker worker,
                   Worker::Join(model, MakeOptimizer(training.optimizer, rate_scale), job));
  if (placement.rank == 0) {
    PrintWorkers(worker);
    PrintDevice(device, options, pass_sizes, reserved_bytes);
    PrintModel(model);
    PrintData(data, training);
    PrintUpdates(worker, exchange, plan, rate_scale);
    PrintSettings(config, options, output.get());
  }
  return RunTrainingLoop({.options = options,
                          .config = config,
                          .data = data,
                          .model = model,
                          .plan = plan,
                          .pass_sizes = pass_sizes,
                          .layers = layers,
                          .ner = ner,
                          .worker = worker,
                          .output = output.get(),
                          .library_warning = library_warning});
}

}  // namespace peertrain::trainer
