// An indexed job with Adam whose batches sleep for a chosen time. Their gradients are
// dense, and are really exchanged. It reports each update, restart and snapshot as it goes.

#include <sys/prctl.h>

#include <algorithm>
#include <thread>

#include "peertrain/worker.h"
#include "program.h"

namespace peertrain::bench {
namespace {

const Settings kDefaults = {
    {"bytes", 5e6},
    {"batch_seconds", 0.01},
    {"batches_per_update", 4},
    {"snapshots", 1},
    // 1 writes them to checkpoint/ in the current folder.
    {"checkpoints", 0},
    // 0 leaves their interval to the library.
    {"checkpoint_seconds", 0},
};

absl::Status Run(const Settings& settings) {
  // Or every sleep would last 50 µs longer.
  prctl(PR_SET_TIMERSLACK, 1);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  Model model;
  const auto floats = static_cast<int64_t>(settings.at("bytes") / sizeof(float));
  const Param tensor = model.Add({"dense", "W"}, {floats}, Constant(0));
  JobOptions options{
      .batches = kUnlimitedBatches,
      .batches_per_update = static_cast<int>(settings.at("batches_per_update")),
      .recovery = {.checkpoint_folder = settings.at("checkpoints") != 0 ? "checkpoint" : "",
                   .snapshots = settings.at("snapshots") != 0}};
  if (const auto every = static_cast<int64_t>(settings.at("checkpoint_seconds")); every != 0) {
    options.recovery.checkpoint_every = std::chrono::seconds(every);
  }
  ASSIGN_OR_RETURN(const Placement placement, Placement::FromEnvironment());
  options.recovery.save = [&] {
    if (placement.rank == 0) Report({{"time", Now()}, {"snapshot", 1}});
    return std::string();
  };
  options.recovery.restore = [](const Restart& restart) {
    Report({{"time", Now()}, {"restart_at", static_cast<double>(restart.batches)}});
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(Worker worker, Worker::Join(model, Adam({}), options));
  return worker.Run([&](Batch& batch) {
    const auto end = std::chrono::steady_clock::now() +
                     std::chrono::duration<double>(settings.at("batch_seconds"));
    if (batch.index() % worker.batches_per_update() == 0) {
      Report({{"time", Now()},
              {"batch", static_cast<double>(batch.index())},
              {"workers", static_cast<double>(worker.workers().size())}});
    }
    std::ranges::fill(batch.Gradient(tensor), 1.0f);
    std::this_thread::sleep_until(end);
    return BatchResult{};
  });
}

}  // namespace
}  // namespace peertrain::bench

int main(int argc, char** argv) {
  return peertrain::bench::Main(argc, argv, peertrain::bench::kDefaults, peertrain::bench::Run);
}
