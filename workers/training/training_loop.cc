#include "training/training_loop.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "components/spacy_layout.h"
#include "corpus/scorer.h"
#include "training/console.h"
#include "training/gpu_advice.h"
#include "training/job_summary.h"
#include "training/laid_out_batches.h"
#include "training/prediction_batches.h"
#include "training/process.h"
#include "training/report_settings.h"
#include "training/reports.h"
#include "training/time_meter.h"
#include "training/wait_advice.h"
#include "training/worker_params.h"

namespace peertrain::trainer {
namespace {

absl::Status CheckFinite(ParamValues& on_host, const Model& model, int64_t batches) {
  for (int index = 0; index < std::ssize(model.params()); ++index) {
    const std::span values(on_host.Values({index}), model.params()[index].size());
    if (!std::all_of(values.begin(), values.end(), [](float x) { return std::isfinite(x); })) {
      return absl::OutOfRangeError(absl::StrCat("the parameters are not finite after ", batches,
                                                " batches; try a lower learning rate"));
    }
  }
  return absl::OkStatus();
}

double WordsPerBatcherSize(const BatcherConfig& batcher, const StoredCorpus& corpus) {
  if (batcher.kind != BatcherConfig::Kind::kSequence) return 1;
  return std::max(1.0, static_cast<double>(corpus.words) / corpus.docs.size());
}

// Every worker follows the scores and comes to the same decisions. Only rank 0 reports them.
class TrainingLoop : private TrainingParts {
 public:
  explicit TrainingLoop(const TrainingParts& parts)
      : TrainingParts(parts),
        training_(config.training),
        state_(record.state()),
        batches_(training_, data, pass_sizes, plan, network),
        weights_(layers.device(), training_.optimizer.use_averages),
        meter_(worker) {}

  absl::Status Run() {
    record.BeginTraining();
    FollowRestart();
    absl::Status status =
        worker.Run({.compute = [this](Batch& batch) { return Compute(batch); },
                    .name_rows = [this](int64_t batch) { return NameRows(batch); },
                    .pause = [this](Pause& pause) { return OnPause(pause); }});
    table.reset();
    if (OutputFolder* output = record.output()) {
      status.Update(output->FinishSaving());
      status.Update(output->CheckKept());
    }
    if (absl::IsOutOfRange(status)) return Diverged(status);
    if (absl::IsCancelled(status) && worker.rank() != 0 && CaughtSignal() == 0) {
      return absl::CancelledError();
    }
    if (status.ok() && worker.rank() == 0) PrintSummary(summary_, options.output);
    return status;
  }

 private:
  // Sets up all that depends on the rank and the workers. Each callback begins with it. A GPU's
  // graphs need nothing: they are keyed by the addresses that they use.
  void FollowRestart() {
    if (std::exchange(restarts_followed_, record.restarts()) == record.restarts()) return;
    const int workers = std::ssize(worker.workers());
    const bool on_gpu = layers.gpu() != nullptr;
    batches_.RestartAt(record.restarted_at());
    dev_share_ = ShareOf(data.dev.docs.lengths(), on_gpu, worker.rank(), workers);
    idle_since_ = ProcessSeconds();
    meter_.NoteRestart();
    advice_.reset();
    if (worker.rank() != 0) return table.reset();
    if (on_gpu && !advised_) {
      advice_.emplace(workers, data.train.words,
                      WordsPerBatcherSize(training_.batcher, data.train));
      Advise(advice_->AtStart(pass_sizes.mean_batch_words));
    }
    if (table) return;
    table.emplace(data.spec(), record.restarted_at(), plan.batches(), training_.patience > 0);
  }

  void Advise(const std::string& advice) {
    if (advice.empty()) return;
    advised_ = true;
    if (table) table->EraseBar();
    PrintWarning(advice);
  }

  // Null on a worker that writes nothing.
  OutputFolder* Writer() const { return worker.rank() == 0 ? record.output() : nullptr; }

  RowNames NameRows(int64_t batch) {
    FollowRestart();
    RowNames names;
    const absl::StatusOr<const LaidOutBatch*> laid_out = batches_.At(batch);
    if (!laid_out.ok()) return names;  // Compute meets the same error, and can report it.
    for (const BatchLayout& pass : (*laid_out)->passes) {
      BatchLayout::ForEachTable(pass, [&](const TableLayout& looked_up) {
        const ParamOptions& how = model.params()[looked_up.param.index].options;
        if (how.row_transport) names.Add(looked_up.param, looked_up.touched);
      });
    }
    return names;
  }

  // While a GPU computes. Rows are named a batch ahead, so layouts are needed two ahead.
  void WorkAhead(int64_t next, int64_t after_next) {
    const double began_at = ProcessSeconds();
    const LaidOutBatch* laid_out = batches_.Ahead(next);
    if (laid_out == nullptr) return;
    network.UploadAhead(laid_out->passes.front());
    batches_.Ahead(after_next);
    meter_.CountAsData(ProcessSeconds() - began_at);
  }

  absl::StatusOr<double> ForwardAndBackward(const LaidOutBatch& laid_out, Batch& batch) {
    const int64_t workers = std::ssize(worker.workers());
    const bool on_gpu = layers.gpu() != nullptr;
    absl::Status pushed;
    for (const BatchLayout& pass : laid_out.passes) {
      // A gradient is complete only in the last pass. Each push ends a GPU's graph, which is worth
      // it only when there are peers to send to.
      const bool push = &pass == &laid_out.passes.back() && (workers > 1 || !on_gpu);
      BatchParams params(batch, layers.device(), push);
      network.Train(pass, training_.dropout, params);
      pushed.Update(params.status());
    }
    if (on_gpu) WorkAhead(batch.index() + workers, batch.index() + 2 * workers);
    // Also after a failed push, or it would count for the first batch after a rollback.
    const double loss = network.TakeLoss();
    RETURN_IF_ERROR(pushed);
    RETURN_IF_ERROR(layers.status());
    return loss;
  }

  absl::StatusOr<BatchResult> Compute(Batch& batch) {
    FollowRestart();
    const double began_at = ProcessSeconds();
    const double busy_before = advice_ ? layers.gpu()->busy_seconds() : 0;
    if (state_.first_batch_at == 0) state_.first_batch_at = record.Seconds();
    if (table) table->ShowProgress(batch.index());
    batches_.ReleaseBefore(batch.index());
    ASSIGN_OR_RETURN(const LaidOutBatch* laid_out, batches_.At(batch.index()));
    ASSIGN_OR_RETURN(const double loss, ForwardAndBackward(*laid_out, batch));

    const double wait = began_at - std::exchange(idle_since_, ProcessSeconds());
    if (advice_) {
      Advise(advice_->AfterBatch({.words = laid_out->words,
                                  .wait = wait,
                                  .compute = idle_since_ - began_at,
                                  .busy = layers.gpu()->busy_seconds() - busy_before}));
    }
    if (options.verbosity >= 2) {
      if (table) table->EraseBar();
      PrintLine(absl::StrFormat("batch %d: version %d, %d documents, %d words, loss %.3f",
                                batch.index(), batch.version(), laid_out->docs, laid_out->words,
                                loss));
    }
    return BatchResult{.loss = loss, .items = laid_out->words};
  }

  absl::StatusOr<Scores> ScoreDev() {
    Scorer scorer(data.spec(), data.pipeline.labels, data.lexicon.table());
    for (const DocRun& run : dev_share_) {
      ASSIGN_OR_RETURN(const ScoringBatch batch, ReadForScoring(data.dev.docs, run));
      const std::vector<Prediction> predictions =
          network.Predict(batch.DocPointers(), weights_.on_device());
      for (size_t i = 0; i < predictions.size(); ++i) {
        scorer.Add(batch.docs[i], batch.references[i], predictions[i]);
      }
    }
    RETURN_IF_ERROR(layers.status());
    return scorer.Finish({.sum = [&](std::span<double> values) { return worker.Sum(values); },
                          .gather = [&](const std::string& own) { return worker.Gather(own); }});
  }

  // A collective call, in a pause that the JobState does not count yet.
  absl::StatusOr<JobTime> MeasureTime() {
    const double job_seconds =
        state_.train_seconds + state_.evaluation_seconds + record.Seconds() - state_.resumed_at;
    JobTime time;
    ASSIGN_OR_RETURN(time.workers, meter_.Collect(job_seconds, state_.time_split));
    time.split = state_.time_split;
    time.advice = AdviseOnWaiting({.workers = time.workers,
                                   .exchange = options.exchange,
                                   .batches_per_update = worker.batches_per_update(),
                                   .cores = HostCores()});
    return time;
  }

  // A rollback fails a collective call. The state then goes back, and the pause is held again.
  absl::Status OnPause(Pause& pause) {
    FollowRestart();
    const double paused_at = record.Seconds();
    const JobStats& stats = pause.stats();
    RETURN_IF_ERROR(weights_.Read(pause));
    RETURN_IF_ERROR(CheckFinite(weights_.on_host(), model, stats.batches));
    const PlannedBatch* latest = &plan.At(stats.batches - 1);
    const double trained_for = paused_at - state_.resumed_at;
    Evaluation evaluation{.epoch = latest->epoch,
                          .batches = stats.batches,
                          .words = latest->words_so_far,
                          .loss = stats.loss - state_.loss,
                          .words_per_second = (latest->words_so_far - state_.words) / trained_for,
                          .gradients = stats};
    // MeasureTime is the collective call that a claim needs.
    if (OutputFolder* output = Writer()) RETURN_IF_ERROR(output->Claim(state_.batches));
    if (!data.pretrains()) {
      ASSIGN_OR_RETURN(evaluation.scores, ScoreDev());
    }
    ASSIGN_OR_RETURN(const JobTime time, MeasureTime());
    if (!data.pretrains()) {
      evaluation.score = WeightedScore(evaluation.scores, training_.score_weights);
      evaluation.best = state_.best.Record(*evaluation.score, stats.batches);
    }
    evaluation.seconds = record.Seconds();
    std::string stopped_by = StopReason(pause);
    RETURN_IF_ERROR(Publish(
        evaluation, {.output = options.output,
                     .stopped_by = stopped_by,
                     .words_per_second = evaluation.words / (state_.train_seconds + trained_for),
                     .time = time}));

    state_.evaluations += 1;
    state_.batches = stats.batches;
    state_.words = evaluation.words;
    state_.loss = stats.loss;
    state_.train_seconds += trained_for;
    state_.resumed_at = record.Seconds();
    state_.evaluation_seconds += state_.resumed_at - paused_at;
    idle_since_ += state_.resumed_at - paused_at;

    if (stopped_by.empty()) return absl::OkStatus();
    // Within the pause, so that a loss of the writer is still recovered.
    ASSIGN_OR_RETURN(summary_, Summarize(*this, pause, time, std::move(stopped_by)));
    pause.Stop();
    return absl::OkStatus();
  }

  // The key that ends the job here, or "".
  std::string StopReason(const Pause& pause) const {
    const int64_t batches = pause.stats().batches;
    if (batches == training_.max_steps) return "max_steps";
    if (pause.last() || plan.PastLastEpoch(batches)) return "max_epochs";
    return state_.best.OutOfPatience(training_.patience, batches) ? "patience" : "";
  }

  absl::Status Publish(const Evaluation& evaluation, Overview overview) {
    if (table) {
      table->AddRow(evaluation);
      if (options.verbosity >= 1) PrintScores(evaluation.scores);
    }
    OutputFolder* output = Writer();
    if (output == nullptr) return absl::OkStatus();
    overview.settings = MainSettings(*this);
    // That frees its copies of the weights.
    RETURN_IF_ERROR(output->FinishSaving());
    SavedWeights saved{.pipeline = data.pipeline, .best = evaluation.best};
    saved.pipeline.tensors = ToSpacy(data.spec(), model, weights_.on_host());
    saved.pipeline.performance = evaluation.scores.ToJson();
    if (data.pretrains()) saved.pretraining_epoch = EpochOfFile(evaluation.epoch - 1);
    saved.pipeline.transformer_weights = data.transformer.AsFile(model, weights_.on_host());
    const bool refers_to_pause = !saved.pipeline.transformer_weights.empty();
    RETURN_IF_ERROR(
        output->Save(std::move(saved), ToJson(evaluation, options.exchange), std::move(overview)));
    // A transformer is not copied, so it must be written before its values move on.
    return refers_to_pause ? output->FinishSaving() : absl::OkStatus();
  }

  // From 0, as spaCy numbers pretrained weights: the next epoch whose weights it would keep.
  int64_t EpochOfFile(int64_t epoch) const {
    const int64_t every = std::max<int64_t>(config.pretraining.save_epoch, 1);
    return std::min((epoch + every - 1) / every * every, training_.max_epochs - 1);
  }

  absl::Status Diverged(const absl::Status& cause) const {
    if (!state_.best.exists() || options.output.empty()) {
      return absl::OutOfRangeError(absl::StrCat("training diverged: ", cause.message()));
    }
    return absl::OutOfRangeError(
        absl::StrCat("training diverged: ", cause.message(), "\n", options.output,
                     "/model-best keeps the model from batch ", state_.best.batches));
  }

  const TrainingConfig& training_;
  JobState& state_;
  LaidOutBatches batches_;
  PauseWeights weights_;
  TimeMeter meter_;
  int64_t restarts_followed_ = -1;
  std::vector<DocRun> dev_share_;
  // Only for rank 0 on a GPU.
  std::optional<GpuAdvice> advice_;
  bool advised_ = false;
  Summary summary_;
  // When the last batch ended, put off by the pauses since.
  double idle_since_ = 0;
};

}  // namespace

absl::Status RunTrainingLoop(const TrainingParts& parts) { return TrainingLoop(parts).Run(); }

}  // namespace peertrain::trainer
