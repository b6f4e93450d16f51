#include "training/training_loop.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "components/spacy_layout.h"
#include "training/best_score.h"
#include "training/console.h"
#include "training/gpu_advice.h"
#include "training/laid_out_batches.h"
#include "training/prediction_batches.h"
#include "training/process.h"
#include "training/progress_table.h"
#include "training/reports.h"
#include "training/worker_params.h"

namespace peertrain::trainer {
namespace {

absl::Status CheckFinite(Pause& pause, const Model& model) {
  for (int index = 0; index < std::ssize(model.params()); ++index) {
    const TensorView<const float> values = pause.PullToHost(Param{index});
    if (values.data() == nullptr) return absl::InternalError("the parameters cannot be read");
    if (!std::all_of(values.begin(), values.end(), [](float x) { return std::isfinite(x); })) {
      return absl::OutOfRangeError(absl::StrCat("the parameters are not finite after ",
                                                pause.stats().batches,
                                                " batches; try a lower learning rate"));
    }
  }
  return absl::OkStatus();
}

double WordsPerBatcherSize(const BatcherConfig& batcher, const Corpus& corpus) {
  if (batcher.kind != BatcherConfig::Kind::kSequence) return 1;
  return std::max(1.0, static_cast<double>(corpus.words) / corpus.docs.size());
}

absl::Status SumOverWorkers(Worker& worker, std::vector<MatchCounts>& by_label) {
  std::vector<double> sums;
  for (const MatchCounts& counts : by_label) {
    for (const int64_t count : {counts.tp, counts.fp, counts.fn}) sums.push_back(count);
  }
  RETURN_IF_ERROR(worker.Sum(sums));
  auto sum = sums.begin();
  for (MatchCounts& counts : by_label) {
    for (int64_t* count : {&counts.tp, &counts.fp, &counts.fn}) *count = *sum++;
  }
  return absl::OkStatus();
}

// Every worker follows the scores and comes to the same decisions. Only rank 0 reports them.
class TrainingLoop : private TrainingParts {
 public:
  explicit TrainingLoop(const TrainingParts& parts)
      : TrainingParts(parts),
        training_(config.training),
        batches_(training_, data, pass_sizes, plan, ner),
        advice_(std::ssize(worker.workers()), data.train.words,
                WordsPerBatcherSize(training_.batcher, data.train)),
        dev_share_(ShareOf(CutForPrediction(data.dev.docs, layers.gpu() != nullptr), worker.rank(),
                           std::ssize(worker.workers()))) {}

  absl::Status Run() {
    if (Advises()) Warn(advice_.AtStart(pass_sizes.mean_batch_words));
    if (worker.rank() == 0) table_.emplace(plan.batches(), training_.patience > 0);
    idle_since_ = resumed_at_ = ProcessSeconds();
    absl::Status status =
        worker.Run({.compute = [this](Batch& batch) { return Compute(batch); },
                    .name_rows = [this](int64_t batch) { return NameRows(batch); },
                    .pause = [this](Pause& pause) { return OnPause(pause); }});
    table_.reset();
    Warn(std::exchange(library_warning, {}));
    if (output != nullptr) status.Update(output->FinishSaving());
    if (absl::IsOutOfRange(status)) return Diverged(status);
    RETURN_IF_ERROR(status);
    return worker.rank() == 0 ? Report() : absl::OkStatus();
  }

 private:
  bool Advises() const { return worker.rank() == 0 && layers.gpu() != nullptr; }

  void Warn(const std::string& warning) {
    if (warning.empty()) return;
    if (table_) table_->EraseBar();
    PrintWarning(warning);
  }

  RowNames NameRows(int64_t batch) {
    RowNames names;
    const absl::StatusOr<const LaidOutBatch*> laid_out = batches_.At(batch);
    if (!laid_out.ok()) return names;  // Compute meets the same error, and can report it.
    for (const BatchLayout& pass : (*laid_out)->passes) {
      for (const BatchLayout::Table& table : pass.tables) names.Add(table.param, table.touched);
    }
    return names;
  }

  // While a GPU computes. Rows are named a batch ahead, so layouts are needed two ahead.
  void WorkAhead(int64_t next, int64_t after_next) {
    const LaidOutBatch* laid_out = batches_.Ahead(next);
    if (laid_out == nullptr) return;
    ner.UploadAhead(laid_out->passes.front());
    batches_.Ahead(after_next);
  }

  absl::StatusOr<double> ForwardAndBackward(const LaidOutBatch& laid_out, Batch& batch) {
    const int64_t workers = std::ssize(worker.workers());
    const bool on_gpu = layers.gpu() != nullptr;
    for (const BatchLayout& pass : laid_out.passes) {
      // A gradient is complete only in the last pass. Each push ends a GPU's graph, which is worth
      // it only when there are peers to send to.
      const bool push = &pass == &laid_out.passes.back() && (workers > 1 || !on_gpu);
      BatchParams params(batch, layers.device(), push);
      ner.Train(pass, training_.dropout, params);
      RETURN_IF_ERROR(params.status());
    }
    if (on_gpu) WorkAhead(batch.index() + workers, batch.index() + 2 * workers);
    const double loss = ner.TakeLoss();
    RETURN_IF_ERROR(layers.status());
    return loss;
  }

  absl::StatusOr<BatchResult> Compute(Batch& batch) {
    const double began_at = ProcessSeconds();
    const double busy_before = Advises() ? layers.gpu()->busy_seconds() : 0;
    if (summary_.first_batch_seconds == 0) summary_.first_batch_seconds = began_at;
    Warn(std::exchange(library_warning, {}));
    if (table_) table_->ShowProgress(batch.index());
    batches_.ReleaseBefore(batch.index());
    ASSIGN_OR_RETURN(const LaidOutBatch* laid_out, batches_.At(batch.index()));
    ASSIGN_OR_RETURN(const double loss, ForwardAndBackward(*laid_out, batch));

    const double wait = began_at - std::exchange(idle_since_, ProcessSeconds());
    if (Advises()) {
      Warn(advice_.AfterBatch({.words = laid_out->words,
                               .wait = wait,
                               .compute = idle_since_ - began_at,
                               .busy = layers.gpu()->busy_seconds() - busy_before}));
    }
    if (options.verbosity >= 2) {
      if (table_) table_->EraseBar();
      PrintLine(absl::StrFormat("batch %d: version %d, %d documents, %d words, loss %.3f",
                                batch.index(), batch.version(), laid_out->docs, laid_out->words,
                                loss));
    }
    return BatchResult{.loss = loss};
  }

  absl::StatusOr<std::vector<MatchCounts>> ScoreDev(Pause& pause) {
    PauseParams params(pause);
    std::vector<MatchCounts> by_label(data.labels.size());
    for (const PredictionBatch& batch : dev_share_) {
      const std::vector<std::vector<Entity>> entities = ner.Predict(batch.docs, params);
      for (size_t i = 0; i < entities.size(); ++i) {
        ScoreDoc(data.dev.references[batch.places[i]], entities[i], by_label);
      }
    }
    RETURN_IF_ERROR(layers.status());
    RETURN_IF_ERROR(SumOverWorkers(worker, by_label));
    return by_label;
  }

  absl::Status OnPause(Pause& pause) {
    const double paused_at = ProcessSeconds();
    const JobStats& stats = pause.stats();
    RETURN_IF_ERROR(CheckFinite(pause, model));
    ASSIGN_OR_RETURN(const PlannedBatch* latest, plan.At(stats.batches - 1));
    Evaluation evaluation{
        .epoch = latest->epoch,
        .batches = stats.batches,
        .words = latest->words_so_far,
        .loss = stats.loss - loss_so_far_,
        .words_per_second = (latest->words_so_far - summary_.words) / (paused_at - resumed_at_),
        .gradients = stats};
    ASSIGN_OR_RETURN(evaluation.by_label, ScoreDev(pause));
    evaluation.score = WeightedScore(Total(evaluation.by_label), training_.score_weights);
    evaluation.best = best_.Record(evaluation.score, stats.batches);
    evaluation.seconds = ProcessSeconds();

    loss_so_far_ = stats.loss;
    summary_.words = evaluation.words;
    summary_.evaluations += 1;
    summary_.train_seconds += paused_at - resumed_at_;
    summary_.stopped_by = StopReason(pause);
    if (!summary_.stopped_by.empty()) {
      pause.Stop();
      RETURN_IF_ERROR(GatherWorkers());
    }
    RETURN_IF_ERROR(Publish(evaluation, pause));
    resumed_at_ = ProcessSeconds();
    summary_.evaluation_seconds += resumed_at_ - paused_at;
    idle_since_ += resumed_at_ - paused_at;
    return absl::OkStatus();
  }

  // The key that ends the job here, or "".
  std::string StopReason(const Pause& pause) const {
    const int64_t batches = pause.stats().batches;
    if (batches == training_.max_steps) return "max_steps";
    if (pause.last() || plan.PastLastEpoch(batches)) return "max_epochs";
    return best_.OutOfPatience(training_.patience, batches) ? "patience" : "";
  }

  absl::Status GatherWorkers() {
    enum Figure { kBatches, kPayloadBytes, kPeakMegabytes, kFigures };
    // Each worker fills in its own row.
    std::vector<double> figures(kFigures * worker.workers().size());
    const TensorView<double> by_rank(figures.data(), std::ssize(worker.workers()), kFigures);
    const std::span<double> own = by_rank.row(worker.rank());
    own[kBatches] = worker.worker_stats().batches;
    own[kPayloadBytes] = worker.worker_stats().payload_bytes_sent;
    own[kPeakMegabytes] = PeakResidentMegabytes();
    RETURN_IF_ERROR(worker.Sum(figures));
    for (const WorkerInfo& info : worker.workers()) {
      const std::span<double> row = by_rank.row(info.rank);
      summary_.workers.push_back({.info = info,
                                  .batches = static_cast<int64_t>(row[kBatches]),
                                  .payload_bytes_sent = static_cast<int64_t>(row[kPayloadBytes]),
                                  .peak_rss_mb = row[kPeakMegabytes]});
    }
    return absl::OkStatus();
  }

  absl::Status Publish(const Evaluation& evaluation, Pause& pause) {
    if (table_) {
      table_->AddRow(evaluation);
      if (options.verbosity >= 1) PrintLabelScores(evaluation.by_label, data.labels);
    }
    if (output == nullptr) return absl::OkStatus();
    HostPauseParams params(pause);
    return output->Save({.layout = config.layout,
                         .config = config.filled_text,
                         .tokenizer = data.rules.bytes,
                         .moves = data.moves,
                         .tensors = ToSpacy(model, params),
                         .performance = ScoresToJson(evaluation.by_label, data.labels)},
                        evaluation.best, ToJson(evaluation, options.exchange, data.labels));
  }

  absl::Status Diverged(const absl::Status& cause) const {
    if (!best_.exists() || options.output.empty()) {
      return absl::OutOfRangeError(absl::StrCat("training diverged: ", cause.message()));
    }
    return absl::OutOfRangeError(
        absl::StrCat("training diverged: ", cause.message(), "\n", options.output,
                     "/model-best keeps the model from batch ", best_.batches()));
  }

  absl::Status Report() {
    const JobStats stats = worker.job_stats();
    summary_.best_score = best_.score();
    summary_.best_batches = best_.batches();
    summary_.batches = stats.batches;
    summary_.batches_per_update = worker.batches_per_update();
    summary_.precision = NameOf(options.compute.precision);
    summary_.micro_batch = pass_sizes.limit;
    summary_.exchange = options.exchange;
    summary_.gradients = stats;
    summary_.params_sha256 = worker.ParamsSha256();
    summary_.workers[0].peak_rss_mb = PeakResidentMegabytes();  // With the last save.
    summary_.seconds = ProcessSeconds();
    if (output != nullptr) RETURN_IF_ERROR(output->WriteSummary(ToJson(summary_)));

    if (stats.gradients_nonfinite > 0) {
      PrintWarning(absl::StrCat(FormatCount(stats.gradients_nonfinite, "batch was", "batches were"),
                                " skipped as not finite"));
    }
    PrintLine(absl::StrFormat("\nStopped by %s after %s. The best score was %.2f, at batch %s.",
                              summary_.stopped_by, FormatTime(summary_.seconds),
                              100 * best_.score(), FormatCount(best_.batches())));
    if (options.exchange.mode == Mode::kAsync) {
      PrintLine(absl::StrFormat("%s of the gradients were used, and %s dropped as too stale.",
                                FormatShare(stats.gradients_used, stats.batches),
                                FormatCount(stats.gradients_dropped, "was", "were")));
    }
    if (output != nullptr) PrintLine(absl::StrCat("Saved in ", options.output, "/model-best"));
    return absl::OkStatus();
  }

  const TrainingConfig& training_;
  LaidOutBatches batches_;
  GpuAdvice advice_;
  const std::vector<PredictionBatch> dev_share_;
  std::optional<ProgressTable> table_;
  BestScore best_;
  Summary summary_;
  double loss_so_far_ = 0;
  // When the last pause ended.
  double resumed_at_ = 0;
  // When the last batch ended, put off by the pauses since.
  double idle_since_ = 0;
};

}  // namespace

absl::Status RunTrainingLoop(const TrainingParts& parts) { return TrainingLoop(parts).Run(); }

}  // namespace peertrain::trainer
