#include "launch/self_check.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <string_view>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "launch/link_check.h"
#include "peertrain/worker.h"

namespace peertrain::server {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kUpdates = 32;
constexpr int kWarmUpUpdates = 8;
constexpr float kLearnRate = 0.5f;
constexpr int kInputs = 8;
constexpr int kExamplesPerBatch = 32;
// The regression is too small to load the links, so a table with a gradient of 1 travels with it.
constexpr int64_t kBallastRows = 1024;
constexpr int64_t kBallastCols = 256;

constexpr Random kRandom(0);

float TrueWeight(int input) { return kRandom.Fork("truth").Normal(input); }

// The root mean square distance from the true weights.
double Error(std::span<const float> weights) {
  double sum = 0;
  for (int i = 0; i < kInputs; ++i) sum += std::pow(weights[i] - TrueWeight(i), 2);
  return std::sqrt(sum / kInputs);
}

// Least squares on y = truth · x. Returns the loss.
double Regress(int64_t batch, TensorView<const float> weights, TensorView<float> gradient) {
  double loss = 0;
  for (int example = 0; example < kExamplesPerBatch; ++example) {
    const Random x = kRandom.Fork(batch).Fork(example);
    float miss = 0;
    for (int i = 0; i < kInputs; ++i) miss += (weights[i] - TrueWeight(i)) * x.Normal(i);
    for (int i = 0; i < kInputs; ++i) gradient[i] += miss * x.Normal(i) / kExamplesPerBatch;
    loss += miss * miss / 2 / kExamplesPerBatch;
  }
  return loss;
}

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class SelfCheck {
 public:
  SelfCheck(Placement placement, WorkerDevice device)
      : placement_(std::move(placement)),
        device_(std::move(device)),
        weights_(model_.Add({"regression", "W"}, {kInputs}, Constant(0))),
        ballast_(model_.Add({"ballast", "W"}, {kBallastRows, kBallastCols}, Constant(0))),
        links_(placement_, model_) {}

  absl::Status Run() {
    const Clock::time_point start = Clock::now();
    const int64_t workers = placement_.workers;
    const JobOptions options{.batches = kUpdates * workers,
                             .pause_every = kWarmUpUpdates * workers,
                             .timeout = std::chrono::minutes(1),
                             .placement = placement_};
    ASSIGN_OR_RETURN(Worker worker, Worker::Join(model_, Sgd({.learn_rate = kLearnRate}), options));
    Say(absl::StrFormat("%d %s connected in %.0f ms", workers, workers == 1 ? "worker" : "workers",
                        1e3 * SecondsSince(start)));
    return worker.Run({.compute = [&](Batch& batch) { return Compute(batch); },
                       .name_rows = [](int64_t) { return RowNames(); },
                       .pause = [&](Pause& pause) { return Check(worker, pause); }});
  }

 private:
  BatchResult Compute(Batch& batch) const {
    const TensorView<float> ones = batch.Gradient(ballast_);
    std::fill(ones.begin(), ones.end(), 1.0f);
    return {.loss = Regress(batch.index(), batch.Pull(weights_), batch.Gradient(weights_))};
  }

  absl::Status Check(Worker& worker, Pause& pause) {
    if (pause.version() == kWarmUpUpdates) {
      RETURN_IF_ERROR(SayWhereEachRuns(worker));
      warm_ = Clock::now();
    }
    if (!pause.last()) return absl::OkStatus();
    const double update_seconds = SecondsSince(warm_) / (kUpdates - kWarmUpUpdates);

    const TensorView<const float> ballast = pause.Pull(ballast_);
    const auto stepped = [](float value) { return std::abs(value + kUpdates * kLearnRate) < 1e-3; };
    if (!std::all_of(ballast.begin(), ballast.end(), stepped)) {
      return absl::DataLossError("some parameters missed an update");
    }
    const std::span<const float> weights = pause.Pull(weights_).row(0);
    const double before = Error(std::vector<float>(kInputs));
    const double after = Error(weights);
    if (!(after < before / 100)) {
      return absl::InternalError(
          absl::StrFormat("the model did not learn: its error went from %g to %g", before, after));
    }
    RETURN_IF_ERROR(CheckAllHoldTheSame(worker, pause));

    Say(absl::StrFormat("learned: the error fell from %.2f to %.1e in %d updates", before, after,
                        kUpdates));
    Say("all workers hold the same parameters");
    SayTimes(update_seconds);
    ASSIGN_OR_RETURN(const std::vector<std::string> lines, links_.Run(worker, pause));
    for (const std::string& line : lines) Say(line);
    return absl::OkStatus();
  }

  absl::Status SayWhereEachRuns(Worker& worker) const {
    const std::string why = device_.is_gpu() ? "" : " (" + device_.why_cpu() + ")";
    ASSIGN_OR_RETURN(const std::vector<std::string> devices, worker.Gather(device_.name() + why));
    for (const WorkerInfo& info : worker.workers()) {
      Say(absl::StrFormat("  rank %d: %s, %s, %d %s, owns %.0f KiB", info.rank, info.host,
                          devices[info.rank], info.threads,
                          info.threads == 1 ? "thread" : "threads", info.shard_bytes / 1024.0));
    }
    Say("the library's kernels are right on every worker's device");
    if (device_.is_gpu()) Say("the links are tried with a model in host memory");
    return absl::OkStatus();
  }

  absl::Status CheckAllHoldTheSame(Worker& worker, Pause& pause) const {
    std::string digest;
    for (const Param param : {weights_, ballast_}) {
      const TensorView<const float> values = pause.Pull(param);
      const std::string_view bytes(reinterpret_cast<const char*>(values.data()),
                                   values.size() * sizeof(float));
      absl::StrAppend(&digest, std::hash<std::string_view>()(bytes), " ");
    }
    ASSIGN_OR_RETURN(const std::vector<std::string> digests, worker.Gather(digest));
    for (size_t rank = 1; rank < digests.size(); ++rank) {
      if (digests[rank] == digests[0]) continue;
      return absl::DataLossError(absl::StrCat("ranks 0 and ", rank, " hold different parameters"));
    }
    return absl::OkStatus();
  }

  void SayTimes(double update_seconds) const {
    const double bytes = kBallastRows * kBallastCols * sizeof(float);
    std::string text = absl::StrFormat("an update of %.0f MiB takes %.2f ms", bytes / (1 << 20),
                                       1e3 * update_seconds);
    if (placement_.workers > 1) {
      // Each value's owner gets a gradient from every peer, and sends each the new value.
      const double moved = 2 * bytes * (placement_.workers - 1);
      absl::StrAppendFormat(&text, ": %.0f MB/s over all links", moved / update_seconds / 1e6);
    }
    Say(text);
  }

  void Say(const std::string& line) const {
    if (placement_.rank != 0) return;
    std::puts(line.c_str());
    std::fflush(stdout);
  }

  const Placement placement_;
  const WorkerDevice device_;
  Model model_;
  const Param weights_;
  const Param ballast_;
  const LinkCheck links_;
  Clock::time_point warm_;
};

}  // namespace

absl::Status RunSelfCheckWorker() {
  ASSIGN_OR_RETURN(Placement placement, Placement::FromEnvironment());
  ASSIGN_OR_RETURN(const WorkerDevice device, WorkerDevice::Bind(placement, Runs::kOnGpuOrCpu));
  if (placement.local_rank == 0 && !device.warning().empty()) {
    std::fprintf(stderr, "warning: %s\n", device.warning().c_str());
  }
  RETURN_IF_ERROR(device.CheckKernels());
  // The launcher holds no CUDA code with which to compute the regression's gradient.
  placement.gpus = "none";
  return SelfCheck(placement, device).Run();
}

}  // namespace peertrain::server
