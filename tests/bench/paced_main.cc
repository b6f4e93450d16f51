// A job in any mode whose batches sleep instead of computing, so that their times can be chosen.
// Their gradients are dense, and are really exchanged.

#include <sys/prctl.h>

#include <algorithm>
#include <thread>

#include "peertrain/worker.h"
#include "program.h"

namespace peertrain::bench {
namespace {

const Settings kDefaults = {
    {"mode", 0},  // Its place in Mode.
    {"staleness", kDefaultStaleness},
    {"local_steps", kDefaultLocalSteps},
    {"batches", 1000},
    // Above 0, it is an iterator job instead, in which each worker computes for this long.
    {"seconds", 0},
    {"bytes", 1e6},
    {"batch_seconds", 0.01},
    // In `slow_share` of the rounds, the batch of `slow_rank` takes `slowdown` times as long. With
    // −1, that rank is drawn anew for each round.
    {"slowdown", 1},
    {"slow_rank", -1},
    {"slow_share", 1},
};

// The same in every mode.
double SecondsOf(int64_t batch, int workers, const Settings& settings) {
  constexpr Random kRandom(0);
  const int64_t round = batch / workers;
  auto slow_rank = static_cast<int64_t>(settings.at("slow_rank"));
  if (slow_rank < 0) slow_rank = kRandom.Fork("who").Below(round, workers);
  const bool slow = batch % workers == slow_rank &&
                    kRandom.Fork("when").Uniform(round) < settings.at("slow_share");
  return settings.at("batch_seconds") * (slow ? settings.at("slowdown") : 1);
}

JobOptions OptionsOf(const Settings& settings) {
  JobOptions options{.mode = static_cast<Mode>(static_cast<int>(settings.at("mode")))};
  if (settings.at("seconds") == 0) options.batches = static_cast<int64_t>(settings.at("batches"));
  if (options.mode == Mode::kLocal) {
    options.local_steps = static_cast<int>(settings.at("local_steps"));
  } else if (options.mode != Mode::kSync) {
    options.staleness = static_cast<int>(settings.at("staleness"));
  }
  return options;
}

absl::Status Run(const Settings& settings) {
  // Or every sleep would last 50 µs longer.
  prctl(PR_SET_TIMERSLACK, 1);
  Model model;
  const auto floats = static_cast<int64_t>(settings.at("bytes") / sizeof(float));
  const Param tensor = model.Add({"dense", "W"}, {floats}, Constant(0));
  const JobOptions options = OptionsOf(settings);
  ASSIGN_OR_RETURN(Worker worker, Worker::Join(model, Sgd({.learn_rate = 1e-3}), options));
  const int workers = std::ssize(worker.workers());

  RETURN_IF_ERROR(worker.Barrier());
  const double start = Now();
  const int64_t rounds = options.batches.value_or(0) / workers;
  double early_bytes = 0;
  double end_bytes = 0;
  while (options.batches ? worker.next_batch().has_value()
                         : Now() - start < settings.at("seconds")) {
    ASSIGN_OR_RETURN(Batch batch, worker.BeginBatch());
    const int64_t round = batch.index() / workers;
    if (round == rounds / 10) early_bytes = ResidentBytes("VmRSS:");
    if (round == rounds - 1) end_bytes = ResidentBytes("VmRSS:");
    const auto end = std::chrono::steady_clock::now() +
                     std::chrono::duration<double>(SecondsOf(batch.index(), workers, settings));
    const TensorView<float> gradient = batch.Gradient(tensor);
    std::fill(gradient.begin(), gradient.end(), 1.0f);
    std::this_thread::sleep_until(end);
    RETURN_IF_ERROR(batch.End({}));
  }
  ASSIGN_OR_RETURN(const Pause pause, worker.BeginPause());
  Report({{"batches_per_second", static_cast<double>(pause.stats().batches) / (Now() - start)},
          {"share_used", pause.stats().share_used()},
          {"early_bytes", early_bytes},
          {"end_bytes", end_bytes},
          {"peak_bytes", ResidentBytes("VmHWM:")}});
  return worker.Finish();
}

}  // namespace
}  // namespace peertrain::bench

int main(int argc, char** argv) {
  return peertrain::bench::Main(argc, argv, peertrain::bench::kDefaults, peertrain::bench::Run);
}
