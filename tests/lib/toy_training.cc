#include "lib/toy_training.h"

#include <cmath>

#include "base/status.h"
#include "lib/threaded_job.h"

namespace peertrain::test {
namespace {

constexpr uint64_t kSeed = 11;

// Rises for 8 batches, then falls to 0 at batch 30.
double Rate(int64_t batch) { return batch < 8 ? 0.1 * batch / 8 : 0.1 * (30 - batch) / 22; }

std::vector<double> MeanGradient(const ToyJob& job, const Settings& settings, int tensor, int first,
                                 const std::vector<double>& w) {
  std::vector<double> mean(w.size());
  double total_weight = 0;
  for (int batch = first; batch < std::min(kToyBatches, first + settings.quorum); ++batch) {
    if (job.poisoned.count(batch)) continue;
    total_weight += job.Weight(batch);
    std::vector<double> g(w.size());
    if (job.Uses(batch, tensor)) job.AddGradient(batch, tensor, w.data(), g.data());
    double norm = 0;
    for (const double x : g) norm = std::hypot(norm, x);
    const double clip = settings.clip_norm > 0 ? std::min(1.0, settings.clip_norm / norm) : 1;
    for (size_t i = 0; i < g.size(); ++i) mean[i] += job.Weight(batch) * clip * g[i];
  }
  if (total_weight == 0) return {};
  for (double& x : mean) x /= total_weight;
  return mean;
}

std::vector<double> SerialReference(const ToyJob& job, const Settings& settings, int tensor) {
  const ParamSpec& spec = job.model.params()[tensor];
  std::vector<float> initial(spec.size());
  spec.Initialize(kSeed, 0, initial);
  std::vector<double> w(initial.begin(), initial.end()), m(w.size()), v(w.size());
  for (int first = 0, t = 0; first < kToyBatches; first += settings.quorum) {
    const std::vector<double> mean = MeanGradient(job, settings, tensor, first, w);
    t += !mean.empty();
    for (size_t i = 0; i < mean.size(); ++i) {
      double direction = mean[i] + settings.l2 * w[i];
      if (settings.adam) {
        m[i] = 0.9 * m[i] + 0.1 * direction;
        v[i] = 0.999 * v[i] + 0.001 * direction * direction;
        direction = std::sqrt(1 - std::pow(0.999, t)) / (1 - std::pow(0.9, t)) * m[i] /
                    (std::sqrt(v[i]) + 1e-3);
      }
      w[i] = (w[i] - Rate(first) * direction) * (1 - Rate(first) * settings.weight_decay);
    }
  }
  return w;
}

Optimizer OptimizerOf(const Settings& settings) {
  const Schedule rate = Schedule::WarmupLinear(0.1, 8, 30);
  return settings.adam ? Adam({.learn_rate = rate,
                               .epsilon = 1e-3,
                               .clip_norm = settings.clip_norm,
                               .l2 = settings.l2,
                               .weight_decay = settings.weight_decay})
                       : Sgd({rate, settings.clip_norm, settings.l2, settings.weight_decay});
}

}  // namespace

absl::StatusOr<Callbacks> OnCpu(const ToyJob& job, JobOptions&) {
  return Callbacks{.compute = [&job](Batch& batch) {
    for (int tensor = ToyJob::kTensors - 1; tensor >= 0; --tensor) {
      if (!job.Uses(batch.index(), tensor)) continue;
      job.AddGradient(batch.index(), tensor, batch.Pull({tensor}).data(),
                      batch.Gradient({tensor}).data());
      if (tensor != ToyJob::kBias) batch.Push({tensor});
    }
    return BatchResult{.loss = job.Loss(batch.index()), .weight = job.Weight(batch.index())};
  }};
}

std::vector<Trained> TryToTrain(const ToyJob& job, const Settings& settings, int workers,
                                const SetUpWorker& set_up) {
  std::vector<Trained> results(workers);
  const JobOptions options{.batches = kToyBatches,
                           .batches_per_update = settings.quorum,
                           .seed = kSeed,
                           .pause_every = 9,
                           .credit = settings.credit};
  const auto statuses = RunWorkers(workers, options, [&](JobOptions own) {
    ASSIGN_OR_RETURN(Callbacks callbacks, set_up(job, own));
    callbacks.name_rows = [&](RowNames& names) {
      names.Add({ToyJob::kTable}, job.Rows(names.index()));
    };
    ASSIGN_OR_RETURN(Worker worker, Worker::Join(job.model, OptimizerOf(settings), own));
    absl::Status status = worker.Run(callbacks);
    Trained& result = results[worker.rank()];
    result = {.sha256 = worker.ParamsSha256(),
              .stats = worker.job_stats(),
              .own_batches = worker.worker_stats().batches};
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
  for (int tensor = 0; tensor < ToyJob::kTensors; ++tensor) {
    const std::vector<double> expected = SerialReference(job, settings, tensor);
    double worst = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
      const double error = std::abs(trained.tensors[tensor][i] - expected[i]);
      if (!(error <= worst)) worst = error;
    }
    CAPTURE(tensor, settings.adam, settings.clip_norm, settings.l2, settings.weight_decay);
    CHECK(worst < 2e-5);
  }
  CHECK(trained.stats.gradients_used == kToyBatches - 2);
  CHECK(trained.stats.gradients_nonfinite == 2);
}

}  // namespace peertrain::test
