#include "lib/toy_training.h"

#include <cmath>

#include "base/status.h"
#include "lib/serial_reference.h"
#include "lib/threaded_job.h"

namespace peertrain::test {
namespace {

class Momentum final : public CustomOptimizer {
 public:
  std::string Describe() const override { return "momentum 0.5"; }
  int state_width() const override { return 1; }
  void Step(const OptimizerSlice& slice) const override {
    for (size_t i = 0; i < slice.values.size(); ++i) {
      slice.state[0][i] = 0.5f * slice.state[0][i] + slice.gradient[i];
      slice.values[i] -= static_cast<float>(ToyRate(slice.batch)) * slice.state[0][i];
    }
  }
};

Optimizer OptimizerOf(const Settings& settings) {
  const Schedule rate = Schedule::WarmupLinear(0.1, 8, 30);
  Optimizer optimizer = settings.adam ? Adam({.learn_rate = rate,
                                              .epsilon = 1e-3,
                                              .clip_norm = settings.clip_norm,
                                              .l2 = settings.l2,
                                              .weight_decay = settings.weight_decay})
                                      : Sgd({.learn_rate = rate,
                                             .clip_norm = settings.clip_norm,
                                             .l2 = settings.l2,
                                             .weight_decay = settings.weight_decay});
  if (settings.groups) {
    const Optimizer momentum = settings.custom ? Custom(std::make_shared<Momentum>())
                                               : Sgd({.learn_rate = rate, .momentum = 0.5});
    optimizer = optimizer.WithGroup({{ToyJob::kTable}}, momentum)
                    .WithGroup({{ToyJob::kBias}}, Adagrad({.learn_rate = 0.05, .epsilon = 1e-3}));
  }
  if (settings.batch_clip > 0) optimizer = optimizer.WithBatchClip(settings.batch_clip);
  if (settings.mean_clip > 0) optimizer = optimizer.WithMeanClip(settings.mean_clip);
  if (settings.average_decay > 0) optimizer = optimizer.WithAverages(settings.average_decay);
  return optimizer;
}

JobOptions OptionsOf(const Settings& settings) {
  JobOptions options{.mode = settings.mode,
                     .staleness = settings.staleness,
                     .wire = settings.wire,
                     .seed = kToySeed,
                     .credit = settings.credit};
  const bool local = settings.mode == Mode::kLocal;
  if (settings.shares.empty()) {
    options.batches = kToyBatches;
    options.batches_per_update = local ? 0 : settings.quorum;
    options.pause_every = 9;
  }
  if (local) options.local_steps = settings.local_steps;
  if (settings.outer_momentum > 0) {
    options.outer_optimizer = Sgd({.learn_rate = 0.7, .momentum = settings.outer_momentum});
  }
  return options;
}

// Does what Run does, but prefetches only for every other batch. An iterator job has `share`
// batches, and may well prefetch for one more.
absl::Status RunOwnLoop(Worker& worker, const Callbacks& callbacks, std::optional<int> share) {
  while (!worker.done()) {
    for (int done = 0; share ? done < *share : worker.next_batch().has_value(); ++done) {
      const RowNames rows = done % 2 == 0 ? callbacks.name_rows(*worker.next_batch()) : RowNames();
      ASSIGN_OR_RETURN(Batch batch, worker.BeginBatch(rows));
      if (done % 2 == 0 && worker.next_batch()) {
        RETURN_IF_ERROR(worker.Prefetch(callbacks.name_rows(*worker.next_batch())));
      }
      ASSIGN_OR_RETURN(const BatchResult result, callbacks.compute(batch));
      RETURN_IF_ERROR(batch.End(result));
    }
    ASSIGN_OR_RETURN(Pause pause, worker.BeginPause());
    RETURN_IF_ERROR(callbacks.pause(pause));
    RETURN_IF_ERROR(share ? worker.Finish() : pause.End());
  }
  return absl::OkStatus();
}

absl::Status ReadAll(Pause& pause, Weights weights, std::vector<std::vector<float>>& tensors) {
  tensors.resize(ToyJob::kTensors);
  for (int tensor = 0; tensor < ToyJob::kTensors; ++tensor) {
    tensors[tensor].resize(pause.model().params()[tensor].size());
    RETURN_IF_ERROR(pause.Read({tensor}, 0, tensors[tensor], weights));
  }
  return absl::OkStatus();
}

double WorstError(const std::vector<float>& values, const std::vector<double>& expected) {
  double worst = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double error = std::abs(values.at(i) - expected[i]);
    if (std::isnan(error)) return error;
    worst = std::max(worst, error);
  }
  return worst;
}

}  // namespace

absl::StatusOr<Callbacks> OnCpu(const ToyJob& job, JobOptions&) {
  return Callbacks{.compute = [&job](Batch& batch) -> absl::StatusOr<BatchResult> {
    for (int tensor = ToyJob::kTensors - 1; tensor >= 0; --tensor) {
      if (!job.Uses(batch.index(), tensor)) continue;
      job.AddGradient(batch.index(), tensor, batch.Pull({tensor}).data(),
                      batch.Gradient({tensor}).data());
      if (tensor != ToyJob::kBias) RETURN_IF_ERROR(batch.Push({tensor}));
    }
    return BatchResult{.loss = job.Loss(batch.index()), .weight = job.Weight(batch.index())};
  }};
}

std::vector<Trained> TryToTrain(const ToyJob& job, const Settings& settings, int workers,
                                const SetUpWorker& set_up) {
  std::vector<Trained> results(workers);
  const bool sparse = job.model.params()[ToyJob::kTable].options.sparse;
  const auto statuses = RunWorkers(workers, OptionsOf(settings), [&](JobOptions own) {
    const int rank = own.placement->rank;
    Trained& result = results[rank];
    ASSIGN_OR_RETURN(Callbacks callbacks, set_up(job, own));
    callbacks.name_rows = [&](int64_t batch) {
      return RowNames().Add({ToyJob::kTable}, job.Rows(batch));
    };
    // What the Worker does not keep after the job's end.
    callbacks.pause = [&, first = callbacks.pause](Pause& pause) {
      if (first) RETURN_IF_ERROR(first(pause));
      if (settings.average_decay > 0) {
        RETURN_IF_ERROR(ReadAll(pause, Weights::kAveraged, result.averages));
      }
      if (!sparse) return absl::OkStatus();
      ASSIGN_OR_RETURN(result.sha256, pause.ParamsSha256());
      return ReadAll(pause, Weights::kLatest, result.tensors);
    };
    ASSIGN_OR_RETURN(Worker worker, Worker::Join(job.model, OptimizerOf(settings), own));
    absl::Status status = !settings.shares.empty()
                              ? RunOwnLoop(worker, callbacks, settings.shares[rank])
                          : settings.own_loop ? RunOwnLoop(worker, callbacks, std::nullopt)
                                              : worker.Run(callbacks);
    result.stats = worker.job_stats();
    result.own_batches = worker.worker_stats().batches;
    result.workers = workers;
    if (sparse) return status;
    result.sha256 = worker.ParamsSha256();
    for (int tensor = 0; tensor < ToyJob::kTensors; ++tensor) {
      result.tensors.emplace_back(worker.Pull({tensor}).begin(), worker.Pull({tensor}).end());
    }
    return status;
  });
  for (int rank = 0; rank < workers; ++rank) results[rank].status = statuses[rank];
  return results;
}

std::vector<Trained> Train(const ToyJob& job, const Settings& settings, int workers,
                           const SetUpWorker& set_up) {
  std::vector<Trained> results = TryToTrain(job, settings, workers, set_up);
  for (const Trained& trained : results) REQUIRE_OK(trained.status);
  return results;
}

ToyJob AwkwardJob(int scale, bool row_transport) {
  ToyJob job(scale, row_transport);
  job.poisoned = {5, 18};
  job.weightless = {2, 12, 13, 14, 15};
  return job;
}

void CheckAgainstSerialReference(const Trained& trained, const ToyJob& job,
                                 const Settings& settings) {
  const SerialReference expected(job, settings, trained.workers);
  for (int tensor = 0; tensor < ToyJob::kTensors; ++tensor) {
    CAPTURE(tensor, settings.adam, settings.clip_norm, settings.l2, settings.weight_decay);
    CHECK(WorstError(trained.tensors[tensor], expected.values[tensor]) < 2e-5);
    if (settings.average_decay == 0) continue;
    CHECK(WorstError(trained.averages[tensor], expected.averages[tensor]) < 2e-5);
  }
  CHECK(trained.stats.gradients_used == expected.used);
  CHECK(trained.stats.gradients_nonfinite == expected.nonfinite);
}

}  // namespace peertrain::test
