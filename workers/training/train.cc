#include "training/train.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "components/pipeline_model.h"
#include "components/spacy_layout.h"
#include "components/word_dropout.h"
#include "config/config.h"
#include "peertrain/worker.h"
#include "training/batch_plan.h"
#include "training/console.h"
#include "training/inheritance.h"
#include "training/job_sizes.h"
#include "training/opening_lines.h"
#include "training/output_check.h"
#include "training/process.h"
#include "training/training_data.h"
#include "training/training_loop.h"

namespace peertrain::trainer {
namespace {

constexpr double kMaxRateScale = 4;

bool TrainsCnnFromScratch(const Pipeline& start) {
  const std::vector<EncoderSpec>& encoders = start.layout.spec.encoders;
  return start.tensors.empty() && start.transformer == nullptr &&
         std::any_of(encoders.begin(), encoders.end(),
                     [](const EncoderSpec& e) { return !e.frozen; });
}

// The mean of K gradients is √K times less noisy, so Adam can take steps that much longer. Stale
// gradients score worse with longer steps, a local step sees only one batch, and trained weights
// would be thrown off.
bool ScalesRate(const ModeOptions& exchange, const OptimizerConfig& optimizer,
                const Pipeline& start) {
  return !exchange.no_scale_lr && exchange.StepsOnFreshMean() && optimizer.adam &&
         TrainsCnnFromScratch(start);
}

// A word that is rare in this corpus may be well known to trained tables.
bool SuitsWordDropout(const TrainingConfig& training, const Pipeline& start) {
  const HeadSpec* ner = start.layout.spec.Find(HeadKind::kNer);
  if (ner == nullptr || training.dropout == 0) return false;
  const EncoderSpec& encoder = start.layout.spec.encoders[ner->encoder];
  return !encoder.frozen && std::ranges::any_of(encoder.attrs, NamesWord) &&
         !start.tensors.contains(encoder.prefix + "embed.0/E");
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

// Workers read their corpora before they join, and a peer may take twice as long as this one did.
std::chrono::seconds JoinTimeout(double seconds_to_load) {
  return std::chrono::seconds(60 + std::lround(seconds_to_load));
}

// As in spaCy, mixed_precision is for a GPU.
bool ConfigChoosesBf16(const ModelSpec& spec, const WorkerDevice& device) {
  return spec.transformer() != nullptr && spec.transformer()->mixed_precision && device.is_gpu() &&
         device.gpu().architecture >= FirstArchitectureWith(Precision::kBf16);
}

}  // namespace

absl::Status Train(TrainOptions options) {
  const Placement& placement = options.placement;
  const ModeOptions& exchange = options.exchange;
  const auto load = options.pretrain ? LoadPretrainingConfig : LoadConfig;
  ASSIGN_OR_RETURN(const Config config, load(options.config_file, options.overrides));
  const TrainingConfig& training = config.training;

  // All this comes before the corpora, which can take long to read.
  const bool founder = placement.arrival == Arrival::kFounder;
  if (founder && placement.rank == 0 && !options.output.empty()) {
    if (!options.pretrain) RETURN_IF_ERROR(CheckSparesSources(options.output, config.layout));
    RETURN_IF_ERROR(CheckOutput(options.output, options.recovery.start));
  }
  Recovery recovery = options.recovery.ToRecovery(options.output);
  ASSIGN_OR_RETURN(const std::optional<Heritage> heritage, Inherit(placement, recovery));
  const double began_loading_at = ProcessSeconds();
  if (heritage) RETURN_IF_ERROR(TakeOn(*heritage, options));
  ASSIGN_OR_RETURN(const WorkerDevice device, WorkerDevice::Bind(placement, Runs::kOnGpuOrCpu));
  if (!heritage && !options.precision_given && ConfigChoosesBf16(config.layout.spec, device)) {
    options.compute.precision = Precision::kBf16;
  }
  ASSIGN_OR_RETURN(LayersDevice layers,
                   LayersDevice::Open(device, placement.threads, options.compute,
                                      config.layout.spec.transformer() != nullptr));
  const int quorum = Quorum(options, heritage);
  ASSIGN_OR_RETURN(TrainingData data, LoadTrainingData(config, options.tokenizer,
                                                       {.max_memory = options.max_memory,
                                                        .batches_per_update = quorum,
                                                        .workers = placement.workers}));
  ReturnFreedMemory();

  const ModelSpec& spec = data.spec();
  BatchPlan plan(data.pieces.lengths, {.batcher = training.batcher,
                                       .seed = training.seed,
                                       .max_steps = training.max_steps,
                                       .max_epochs = training.max_epochs,
                                       .batches_per_update = quorum,
                                       .doc_overhead = spec.margin()});
  ASSIGN_OR_RETURN(const MemoryFactors memory,
                   SizeJob(options, training, data, layers, quorum, plan));
  if (options.instead_of_training) return options.instead_of_training(config, memory);
  if (memory.plan) KeepWithJob(*memory.plan, heritage, options);
  const PassSizes& pass_sizes = memory.sizes;

  const bool suits_word_dropout = SuitsWordDropout(training, data.pipeline);
  ModelOptions model_options = ModelOptionsFor(memory, placement.threads);
  if (suits_word_dropout && !options.no_word_dropout)
    model_options.word_counts = data.train.word_counts;
  Model model;
  PipelineModel network(layers.device(), spec, data.lexicon.table(), model, model_options);
  ASSIGN_OR_RETURN(const int64_t reserved_bytes,
                   layers.Reserve(network, pass_sizes, memory.library_bytes));
  ASSIGN_OR_RETURN(model,
                   StartingFrom(spec, data.transformer.Starting(model), data.pipeline.tensors));
  SetFacts(data, model);
  const bool scaled = ScalesRate(exchange, training.optimizer, data.pipeline);
  data.pipeline.tensors = {};
  SetArithmeticFacts(options, model, recovery);
  if (!model_options.word_counts.empty()) model.SetFact("word dropout (--no-word-dropout)", "on");
  for (const auto& [path, value] : config.values) model.SetFact(path, value);

  JobRecord record(options.output, placement.arrival);
  recovery.save = [&] { return record.Save(); };
  recovery.restore = [&](const Restart& restart) { return record.Restore(restart); };
  std::optional<ProgressTable> table;
  const auto warn = [&](const std::string& text) {
    if (table) table->EraseBar();
    PrintWarning(text);
  };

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
  const Optimizer optimizer = MakeOptimizer(training.optimizer, scaled, rate_scale);
  ASSIGN_OR_RETURN(
      Worker worker,
      Worker::Join(model, training.optimizer.use_averages ? optimizer.WithAverages() : optimizer,
                   job));
  const TrainingParts parts{.options = options,
                            .config = config,
                            .data = data,
                            .model = model,
                            .plan = plan,
                            .pass_sizes = pass_sizes,
                            .memory_plan = memory.plan,
                            .rate_scale = rate_scale,
                            .layers = layers,
                            .network = network,
                            .worker = worker,
                            .record = record,
                            .table = table};
  if (founder && worker.rank() == 0) {
    PrintOpeningLines(parts, {.parameters = CountParameters(model),
                              .reserved_gpu_bytes = reserved_bytes,
                              .inherited = heritage.has_value(),
                              .suits_word_dropout = suits_word_dropout});
    PrintMemory(memory);
  }
  return RunTrainingLoop(parts);
}

}  // namespace peertrain::trainer
