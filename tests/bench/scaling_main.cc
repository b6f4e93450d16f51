// A sync job whose batches sleep instead of computing, and what each of its updates costs a worker.

#include <sys/resource.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "peertrain/worker.h"
#include "program.h"

namespace peertrain::bench {
namespace {

const Settings kDefaults = {{"updates", 20}, {"bytes", 1e6}, {"batch_seconds", 0.5}, {"owners", 0}};
constexpr int kWarmUpUpdates = 2;

struct Tally {
  double time = 0;
  double cpu_seconds = 0;
  WorkerStats stats;
};

Tally TallyOf(const Worker& worker) {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const auto seconds = [](timeval time) {
    return static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_usec);
  };
  return {Now(), seconds(usage.ru_utime) + seconds(usage.ru_stime), worker.worker_stats()};
}

// The entries of a folder of /proc, or those that link to something with this start.
double CountIn(const char* folder, const std::string& start = "") {
  double count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    std::error_code ignored;
    if (std::filesystem::read_symlink(entry, ignored).string().starts_with(start)) ++count;
  }
  return count;
}

absl::Status Run(const Settings& settings) {
  Model model;
  const auto floats = static_cast<int64_t>(settings.at("bytes") / sizeof(float));
  const Param tensor = model.Add({"dense", "W"}, {floats}, Constant(0));
  ASSIGN_OR_RETURN(const Placement placement, Placement::FromEnvironment());
  const double updates = settings.at("updates");
  const int64_t last = kWarmUpUpdates + static_cast<int64_t>(updates);
  // One more follows, so that no worker's end falls into another's last timed update.
  const JobOptions options{.batches = (last + 2) * placement.workers,
                           .owners = static_cast<int>(settings.at("owners"))};
  ASSIGN_OR_RETURN(Worker worker, Worker::Join(model, Sgd({.learn_rate = 1e-3}), options));

  Tally begin, end;
  double threads = 0, sockets = 0;
  RETURN_IF_ERROR(worker.Run([&](Batch& batch) {
    const auto until = std::chrono::steady_clock::now() +
                       std::chrono::duration<double>(settings.at("batch_seconds"));
    const TensorView<float> gradient = batch.Gradient(tensor);
    std::fill(gradient.begin(), gradient.end(), 1.0f);
    std::this_thread::sleep_until(until);
    // At a batch's end, all of the last update has been sent.
    if (batch.version() == kWarmUpUpdates) begin = TallyOf(worker);
    if (batch.version() == last) end = TallyOf(worker);
    if (batch.version() > last) {
      threads = CountIn("/proc/self/task");
      sockets = CountIn("/proc/self/fd", "socket:");
    }
    return BatchResult{};
  }));
  const auto per_update = [&](int64_t WorkerStats::*count) {
    return static_cast<double>(end.stats.*count - begin.stats.*count) / updates;
  };
  Report({{"seconds", (end.time - begin.time) / updates},
          {"cpu_seconds", (end.cpu_seconds - begin.cpu_seconds) / updates},
          {"bytes", per_update(&WorkerStats::payload_bytes_sent)},
          {"messages", per_update(&WorkerStats::messages_sent)},
          {"threads", threads},
          {"sockets", sockets}});
  return absl::OkStatus();
}

}  // namespace
}  // namespace peertrain::bench

int main(int argc, char** argv) {
  return peertrain::bench::Main(argc, argv, peertrain::bench::kDefaults, peertrain::bench::Run);
}
