// Whole jobs against a serial reference that shares no arithmetic with the library.

#include <cmath>

#include "base/status.h"
#include "lib/threaded_job.h"
#include "support/toy_job.h"

namespace peertrain::test {
namespace {

constexpr int kBatches = 22;
constexpr int kQuorum = 4;
constexpr uint64_t kSeed = 11;

struct Settings {
  bool adam = true;
  double clip_norm = 0;
  double l2 = 0;
  double weight_decay = 0;
};

// Rises for 8 batches, then falls to 0 at batch 30.
double Rate(int64_t batch) { return batch < 8 ? 0.1 * batch / 8 : 0.1 * (30 - batch) / 22; }

std::vector<double> MeanGradient(const ToyJob& job, const Settings& settings, int tensor, int first,
                                 const std::vector<double>& w) {
  std::vector<double> mean(w.size());
  double total_weight = 0;
  for (int batch = first; batch < std::min(kBatches, first + kQuorum); ++batch) {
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
  for (int first = 0, t = 0; first < kBatches; first += kQuorum) {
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

struct Trained {
  std::vector<std::vector<float>> tensors;
  std::string sha256;
  JobStats stats;
  int64_t own_batches = 0;
};

std::vector<Trained> Train(const ToyJob& job, const Settings& settings, int workers) {
  const Schedule rate = Schedule::WarmupLinear(0.1, 8, 30);
  const Optimizer optimizer =
      settings.adam ? Adam({.learn_rate = rate,
                            .epsilon = 1e-3,
                            .clip_norm = settings.clip_norm,
                            .l2 = settings.l2,
                            .weight_decay = settings.weight_decay})
                    : Sgd({rate, settings.clip_norm, settings.l2, settings.weight_decay});
  const auto compute = [&](Batch& batch) {
    for (int tensor = ToyJob::kTensors - 1; tensor >= 0; --tensor) {
      if (!job.Uses(batch.index(), tensor)) continue;
      job.AddGradient(batch.index(), tensor, batch.Pull({tensor}).data(),
                      batch.Gradient({tensor}).data());
      if (tensor != ToyJob::kBias) batch.Push({tensor});
    }
    return BatchResult{.loss = job.Loss(batch.index()), .weight = job.Weight(batch.index())};
  };
  const auto name_rows = [&](RowNames& names) {
    names.Add({ToyJob::kTable}, job.Rows(names.index()));
  };

  std::vector<Trained> results(workers);
  const JobOptions options{
      .batches = kBatches, .batches_per_update = kQuorum, .seed = kSeed, .pause_every = 9};
  const auto statuses = RunWorkers(workers, options, [&](const JobOptions& own) {
    ASSIGN_OR_RETURN(Worker worker, Worker::Join(job.model, optimizer, own));
    RETURN_IF_ERROR(worker.Run({.compute = compute, .name_rows = name_rows}));
    Trained& result = results[worker.rank()];
    result = {{}, worker.ParamsSha256(), worker.job_stats(), worker.worker_stats().batches};
    for (int tensor = 0; tensor < ToyJob::kTensors; ++tensor) {
      result.tensors.emplace_back(worker.Pull({tensor}).begin(), worker.Pull({tensor}).end());
    }
    return absl::OkStatus();
  });
  for (const absl::Status& status : statuses) REQUIRE_OK(status);
  return results;
}

// Large enough to be cut into chunks for every worker.
ToyJob LargeJob(bool row_transport = true) {
  ToyJob job(/*scale=*/150, row_transport);
  job.poisoned = {5, 18};
  job.weightless = {2, 12, 13, 14, 15};
  return job;
}

TEST_CASE("Updates on three workers match a serial reference") {
  const Settings settings =
      GENERATE(Settings{.adam = false}, Settings{.adam = false, .clip_norm = 50, .l2 = 0.2},
               Settings{}, Settings{.clip_norm = 50, .weight_decay = 0.3}, Settings{.l2 = 0.2});
  const ToyJob job = LargeJob();
  const Trained trained = Train(job, settings, 3)[0];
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
  CHECK(trained.stats.gradients_used == kBatches - 2);
  CHECK(trained.stats.gradients_nonfinite == 2);
}

TEST_CASE("Any number of workers gives the same bits, on every one of them") {
  const Settings settings{.clip_norm = 50, .weight_decay = 0.3};
  const Trained alone = Train(LargeJob(), settings, 1)[0];
  REQUIRE(alone.sha256.size() == 64);
  CHECK(Train(LargeJob(), {.clip_norm = 49}, 1)[0].sha256 != alone.sha256);
  for (const int workers : {2, 3, 4, 6}) {
    for (const Trained& trained : Train(LargeJob(), settings, workers)) {
      CAPTURE(workers);
      CHECK(trained.sha256 == alone.sha256);
      CHECK(trained.stats.loss == alone.stats.loss);
      CHECK(trained.own_batches >= kBatches / workers);
    }
  }
}

TEST_CASE("Row transport changes what travels, not what is learned") {
  CHECK(Train(LargeJob(true), {}, 2)[0].sha256 == Train(LargeJob(false), {}, 2)[0].sha256);
}

TEST_CASE("The cosine schedule warms up, halves midway and ends at zero") {
  const Schedule rate = Schedule::WarmupCosine(2, 10, 30);
  CHECK(rate(5) == 1);
  CHECK(rate(10) == 2);
  CHECK(rate(20) == Approx(1));
  CHECK(rate(99) == 0);
}

}  // namespace
}  // namespace peertrain::test
