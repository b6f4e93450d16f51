// A worker for the tests of faults: steady_worker FOLDER [NAME=VALUE]...
// Its gradients depend on the batch and on the parameters, so any batch that is lost, doubled or
// computed on other values changes the hash that it prints at the end. It says what it is doing.
//
// Files in FOLDER steer it:
//   slow                     each batch sleeps
//   hold-{pause,restore}     that phase lasts until the file is gone
// The settings:
//   mode=stale|async|local   in place of sync
//   loop=iterator            brings its own data, in a loop of its own
//   start=fresh|resume       keeps checkpoints in FOLDER/checkpoints
//   poison=I                 batch I kills its worker
//   linger=I                 batch I takes 3 s
//   reconnect=SECONDS        Recovery::reconnect_timeout
//   labels=TEXT              a fact of the model

#include <sys/resource.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <map>
#include <string>
#include <thread>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "peertrain/worker.h"

namespace peertrain {
namespace {

using namespace std::chrono_literals;

constexpr int kBatches = 640;
constexpr int kPauseEvery = 40;
constexpr int kOwnBatches = 160;
// Enough chunks for every owner to have some.
constexpr int64_t kValues = 24'000;

template <typename... Parts>
void Say(const Parts&... parts) {
  std::puts(absl::StrCat(parts...).c_str());
  std::fflush(stdout);
}

class SteadyWorker {
 public:
  SteadyWorker(std::filesystem::path folder, std::map<std::string, std::string> settings)
      : folder_(std::move(folder)),
        settings_(std::move(settings)),
        weights_(model_.Add({"dense", "W"}, {kValues}, Constant(1))) {
    model_.SetFact("labels", settings_["labels"]);
  }

  absl::Status Run() {
    ASSIGN_OR_RETURN(Worker worker, Worker::Join(model_, Adam({.learn_rate = 1e-2}), Options()));
    worker_ = &worker;
    RETURN_IF_ERROR(iterates()
                        ? Iterate()
                        : worker.Run({.compute = [&](Batch& batch) { return Compute(batch); },
                                      .pause = [&](Pause& pause) { return Look(pause); }}));
    Say("done: ", worker.ParamsSha256(), " ", history_, " after ", worker.job_stats().batches);
    return absl::OkStatus();
  }

 private:
  bool iterates() { return settings_["loop"] == "iterator"; }

  JobOptions Options() {
    const std::map<std::string, Mode> modes = {{"", Mode::kSync},
                                               {"stale", Mode::kStale},
                                               {"async", Mode::kAsync},
                                               {"local", Mode::kLocal}};
    JobOptions options{.mode = modes.at(settings_["mode"])};
    if (options.mode == Mode::kLocal) options.local_steps = 2;
    if (!iterates()) {
      options.batches = kBatches;
      options.pause_every = kPauseEvery;
      if (options.mode != Mode::kLocal) options.batches_per_update = 4;
    }
    options.warn = [](const std::string& text) { Say("warning: ", text); };
    Recovery& recovery = options.recovery;
    recovery.save = [&] { return absl::StrCat(iterates() ? own_batches_ : history_); };
    recovery.restore = [&](const Restart& restart) { return Restore(restart); };
    recovery.snapshot_every = 100ms;
    recovery.leave_on_signal = true;
    if (!settings_["start"].empty()) {
      recovery.checkpoint_folder = folder_ / "checkpoints";
      recovery.checkpoint_every = 300ms;
      recovery.start =
          settings_["start"] == "resume" ? Recovery::Start::kResume : Recovery::Start::kFresh;
    }
    if (!settings_["reconnect"].empty()) {
      recovery.reconnect_timeout = std::chrono::seconds(std::stoi(settings_["reconnect"]));
    }
    return options;
  }

  BatchResult Compute(Batch& batch) {
    const std::string index = absl::StrCat(batch.index());
    Say("batch ", index, " as ", worker_->rank(), " of ", worker_->workers().size());
    if (index == settings_["poison"]) std::raise(SIGSEGV);
    if (index == settings_["linger"]) std::this_thread::sleep_for(3s);
    // Ever slower, so that a test gets going soon and still has all the time that it needs.
    if (std::filesystem::exists(folder_ / "slow")) {
      std::this_thread::sleep_for(20ms + batch.version() * 1ms);
    }

    const Random target = Random(0).Fork(batch.index());
    const TensorView<const float> weights = batch.Pull(weights_);
    const TensorView<float> gradient = batch.Gradient(weights_);
    for (int64_t i = 0; i < kValues; ++i) gradient[i] = weights[i] - target.Uniform(i);
    return {.loss = gradient[0] * gradient[0]};
  }

  // The history depends on the parameters at every pause, and on each being counted once.
  absl::Status Look(Pause& pause) {
    ASSIGN_OR_RETURN(const std::string hash, pause.ParamsSha256());
    history_ = 31 * history_ + std::stoull(hash.substr(0, 8), nullptr, 16);
    Hold("pause");
    return absl::OkStatus();
  }

  absl::Status Restore(const Restart& restart) {
    if (iterates()) {
      own_batches_ = restart.former_rank ? std::stoull(restart.states.at(*restart.former_rank)) : 0;
    } else {
      history_ = restart.states.empty() ? 0 : std::stoull(restart.states.front());
    }
    Say("restored at ", restart.batches, " as ", restart.rank, " of ", restart.workers);
    Hold("restore");
    return absl::OkStatus();
  }

  absl::Status Iterate() {
    while (!worker_->done()) {
      absl::Status status = own_batches_ < kOwnBatches ? Step() : worker_->Finish();
      if (!status.ok() && !IsRollback(status)) return status;
    }
    Say("own batches: ", own_batches_);
    return absl::OkStatus();
  }

  absl::Status Step() {
    ASSIGN_OR_RETURN(Batch batch, worker_->BeginBatch());
    ++own_batches_;
    return batch.End(Compute(batch));
  }

  void Hold(const std::string& phase) const {
    const std::filesystem::path file = folder_ / ("hold-" + phase);
    if (std::filesystem::exists(file)) Say("holding in ", phase);
    while (std::filesystem::exists(file)) std::this_thread::sleep_for(10ms);
  }

  const std::filesystem::path folder_;
  std::map<std::string, std::string> settings_;
  Model model_;
  const Param weights_;
  Worker* worker_ = nullptr;
  uint64_t history_ = 0;
  uint64_t own_batches_ = 0;
};

}  // namespace
}  // namespace peertrain

int main(int argc, char** argv) {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  std::map<std::string, std::string> settings;
  for (int i = 2; i < argc; ++i) {
    settings.insert(std::pair<std::string, std::string>(absl::StrSplit(argv[i], '=')));
  }
  const absl::Status status = peertrain::SteadyWorker(argc > 1 ? argv[1] : ".", settings).Run();
  if (status.ok()) return 0;
  std::fprintf(stderr, "error: %s\n", std::string(status.message()).c_str());
  const int signal = peertrain::CaughtSignal();
  return signal != 0 && absl::IsCancelled(status) ? 128 + signal : peertrain::ExitStatus(status);
}
