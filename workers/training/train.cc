#include "training/train.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "components/ner_model.h"
#include "components/size_buckets.h"
#include "config/config.h"
#include "peertrain/worker.h"
#include "training/batch_plan.h"
#include "training/console.h"
#include "training/inheritance.h"
#include "training/opening_lines.h"
#include "training/output_check.h"
#include "training/process.h"
#include "training/training_data.h"
#include "training/training_loop.h"

namespace peertrain::trainer {
namespace {

constexpr double kMaxRateScale = 4;

// The mean of K gradients is √K times less noisy, so Adam can take steps that much longer. Stale
// gradients score worse with longer steps, and a local step sees only one batch.
bool ScalesRate(const ModeOptions& exchange, const OptimizerConfig& optimizer) {
  return !exchange.no_scale_lr && exchange.StepsOnFreshMean() && optimizer.adam;
}

// The schedule's name leaves K out, so that --allow-inexact can change it.
Optimizer MakeOptimizer(const OptimizerConfig& config, bool scaled, double scale) {
  const Schedule rate(
      absl::StrCat("training.optimizer.learn_rate", scaled ? " times the root of K" : ""),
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
  return sizeof(float) *
         (models * values + gradients * gradient + shards * values / exchange.OwnersAmong(workers));
}

// Workers read their corpora before they join, and a peer may take twice as long as this one did.
std::chrono::seconds JoinTimeout(double seconds_to_load) {
  return std::chrono::seconds(60 + std::lround(seconds_to_load));
}

// Only what cannot work is refused: a worker holds at least the values and their gradient.
absl::Status CheckFitsInMemory(const Model& model, const std::string& config_file) {
  const int64_t bytes = 2 * CountParameters(model) * sizeof(float);
  if (bytes <= HostMemoryBytes()) return absl::OkStatus();
  return BadInput(config_file, ": the model needs over ", FormatBytes(bytes),
                  " on each worker, and this host has ", FormatBytes(HostMemoryBytes()),
                  ": lower its rows or width");
}

}  // namespace

absl::Status Train(TrainOptions options) {
  const Placement& placement = options.placement;
  const ModeOptions& exchange = options.exchange;
  ASSIGN_OR_RETURN(const Config config, LoadConfig(options.config_file, options.overrides));
  const TrainingConfig& training = config.training;
  const ModelSpec& spec = config.layout.spec;

  // All this comes before the corpora, which can take long to read.
  const bool founder = placement.arrival == Arrival::kFounder;
  if (founder && placement.rank == 0 && !options.output.empty()) {
    RETURN_IF_ERROR(CheckOutput(options.output, options.recovery.start));
  }
  Recovery recovery = options.recovery.ToRecovery(options.output);
  ASSIGN_OR_RETURN(const std::optional<Heritage> heritage, Inherit(placement, recovery));
  const double began_loading_at = ProcessSeconds();
  if (heritage) RETURN_IF_ERROR(TakeOn(*heritage, options));
  ASSIGN_OR_RETURN(const WorkerDevice device, WorkerDevice::Bind(placement, Runs::kOnGpuOrCpu));
  ASSIGN_OR_RETURN(LayersDevice layers,
                   LayersDevice::Open(device, placement.threads, options.compute));
  ASSIGN_OR_RETURN(const TrainingData data, LoadTrainingData(config, options.tokenizer));

  const int margin = spec.depth * spec.window_size;
  const int quorum = Quorum(options, heritage);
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
  SetArithmeticFacts(options, model, recovery);
  for (const auto& [path, value] : config.values) model.SetFact(path, value);

  JobRecord record(options.output, placement.arrival);
  recovery.save = [&] { return record.Save(); };
  recovery.restore = [&](const Restart& restart) { return record.Restore(restart); };
  std::optional<ProgressTable> table;
  const auto warn = [&](const std::string& text) {
    if (table) table->EraseBar();
    PrintWarning(text);
  };

  const bool scaled = ScalesRate(exchange, training.optimizer);
  const double rate_scale = scaled ? std::min(std::sqrt(quorum), kMaxRateScale) : 1;
  const JobOptions job{.batches = plan.batches().value_or(kUnlimitedBatches),
                       .batches_per_update = exchange.batches_per_update.value_or(0),
                       .mode = exchange.mode,
                       .staleness = exchange.StalenessInUse(),
                       .local_steps = exchange.LocalStepsInUse(),
                       .wire = exchange.wire,
                       .seed = training.seed,
                       .pause_every = training.eval_frequency,
                       .owners = exchange.owners.value_or(0),
                       .join_timeout = JoinTimeout(ProcessSeconds() - began_loading_at),
                       .placement = placement,
                       .device = device,
                       .warn = warn,
                       .recovery = recovery,
                       .items_name = "words"};
  ASSIGN_OR_RETURN(Worker worker,
                   Worker::Join(model, MakeOptimizer(training.optimizer, scaled, rate_scale), job));
  const TrainingParts parts{.options = options,
                            .config = config,
                            .data = data,
                            .model = model,
                            .plan = plan,
                            .pass_sizes = pass_sizes,
                            .rate_scale = rate_scale,
                            .layers = layers,
                            .ner = ner,
                            .worker = worker,
                            .record = record,
                            .table = table};
  if (founder && worker.rank() == 0) {
    PrintOpeningLines(parts, {.parameters = CountParameters(model),
                              .reserved_gpu_bytes = reserved_bytes,
                              .inherited = heritage.has_value()});
  }
  return RunTrainingLoop(parts);
}

}  // namespace peertrain::trainer
