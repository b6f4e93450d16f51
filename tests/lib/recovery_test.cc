// Jobs that are joined, stopped and resumed, and that outlive their coordinator, over real gRPC.
// Threads cannot be killed, so kills are left to the simulator and the end-to-end tests.

#include <atomic>
#include <csignal>
#include <deque>
#include <filesystem>
#include <thread>

#include "actor/scratch_blobs.h"
#include "actor/snapshot_meter.h"
#include "lib/one_tensor.h"
#include "protocol/snapshotter.h"
#include "support/scratch_dir.h"

namespace peertrain::test {
namespace {

using namespace std::chrono_literals;
using server::CoordinatorServer;

constexpr int64_t kBatches = 240;
constexpr int64_t kMidway = 100;

struct Result {
  absl::Status status;
  std::string sha256;
  // The pauses that its own state has been through.
  std::string pauses;
  std::vector<Restart> restarts;
  std::vector<std::string> warnings;
};

// Workers of one indexed job, each on a thread. The job waits at kMidway until it has been
// disturbed.
class Crew {
 public:
  explicit Crew(int workers, JobOptions options = {.batches_per_update = 4})
      : options_(std::move(options)), workers_(workers) {
    server_ = Unwrap(CoordinatorServer::Start({.workers = workers}));
    address_ = server_->address();
    for (int rank = 0; rank < workers; ++rank) Start(rank, Arrival::kFounder);
  }

  void Start(int rank, Arrival arrival) {
    JobOptions options = options_;
    if (arrival != Arrival::kFounder) options.batches_per_update = 0;
    options.placement = {
        .coordinator = address_, .rank = rank, .workers = workers_, .arrival = arrival};
    threads_.emplace_back([this, options, &result = results_.emplace_back()] {
      result.status = Train(options, result);
    });
  }

  void AwaitMidway() const { midway_.wait(false); }
  CoordinatorServer& server() { return *server_; }
  void RestartCoordinator() {
    const std::string file = server_->credentials_file();
    const std::string kept = file + ".kept";
    std::filesystem::copy_file(file, kept);
    server_.reset();
    std::filesystem::rename(kept, file);
    server_ = Unwrap(CoordinatorServer::Start({.workers = workers_, .address = address_}));
  }

  const std::deque<Result>& Finish(bool was_disturbed = true) {
    if (!was_disturbed) disturbed_ = true;
    threads_.clear();
    return results_;
  }

 private:
  absl::Status Train(JobOptions options, Result& result) {
    Model model = OneTensor({300, 100});
    const Param frozen = model.Add({"dense", "frozen"}, {5}, Constant(1), {.frozen = true});
    options.batches = kBatches;
    options.pause_every = 40;
    options.timeout = 60s;
    options.warn = [&](const std::string& text) { result.warnings.push_back(text); };
    options.recovery.save = [&] { return result.pauses; };
    options.recovery.restore = [&](const Restart& restart) {
      result.pauses = restart.states.empty() ? "" : restart.states.back();
      result.restarts.push_back(restart);
      disturbed_ = true;
      return absl::OkStatus();
    };
    ASSIGN_OR_RETURN(Worker worker, Worker::Join(model, Adam({}).WithAverages(), options));
    const auto compute = [&](Batch& batch) {
      if (batch.index() >= kMidway && !midway_.exchange(true)) midway_.notify_all();
      // Slowly, so that the disturbance lands before the end; a snapshot needs batches to go on.
      if (midway_ && !disturbed_) std::this_thread::sleep_for(200ms);
      const TensorView<const float> values = batch.Pull(kWeights);
      const float target = batch.Pull(frozen)[0] + static_cast<float>(batch.index() % 7);
      std::ranges::transform(values, batch.Gradient(kWeights).begin(),
                             [&](float value) { return value - target; });
      return BatchResult{};
    };
    const auto pause = [&](Pause& each) {
      absl::StrAppend(&result.pauses, each.stats().batches, " ");
      return each.Set(frozen, std::vector<float>(5, static_cast<float>(each.version())));
    };
    RETURN_IF_ERROR(worker.Run({.compute = compute, .pause = pause}));
    result.sha256 = worker.ParamsSha256();
    return absl::OkStatus();
  }

  const JobOptions options_;
  const int workers_;
  std::unique_ptr<CoordinatorServer> server_;
  std::string address_;
  std::atomic<bool> midway_ = false;
  std::atomic<bool> disturbed_ = false;
  std::deque<Result> results_;
  std::vector<std::jthread> threads_;
};

void CheckAsIfUndisturbed(const std::deque<Result>& results) {
  static const std::string wanted = Crew(1).Finish(/*was_disturbed=*/false).front().sha256;
  for (const Result& result : results) {
    REQUIRE_OK(result.status);
    CHECK(result.sha256 == wanted);
    CHECK(result.pauses == "40 80 120 160 200 240 ");
    CHECK(!result.restarts.empty());
  }
}

TEST_CASE("Workers that join in mid-run inherit K, and change no bit") {
  Crew crew(GENERATE(1, 3));
  crew.AwaitMidway();
  crew.Start(0, Arrival::kExtra);
  const std::deque<Result>& results = crew.Finish();
  CheckAsIfUndisturbed(results);
  const Restart& newcomers = results.back().restarts.at(0);
  CHECK(newcomers.batches > kMidway);
  CHECK(newcomers.workers == results.size());
  CHECK(!newcomers.former_rank);
  CHECK(results.front().restarts.at(0).former_rank == 0);
  CHECK(absl::StrContains(results.front().warnings.at(0), "1 worker joined"));
}

TEST_CASE("Workers carry on with a restarted coordinator") {
  Crew crew(3, {.batches_per_update = 4, .recovery = {.snapshot_every = 0ms}});
  crew.AwaitMidway();
  crew.RestartCoordinator();
  CheckAsIfUndisturbed(crew.Finish());
}

TEST_CASE("A job that is stopped resumes on other workers, and with its own K") {
  const ScratchDir folder;
  JobOptions options{.batches_per_update = 4, .recovery = {.checkpoint_folder = folder / "saved"}};
  options.recovery.leave_on_signal = GENERATE(false, true);
  {
    Crew crew(3, options);
    crew.AwaitMidway();
    if (options.recovery.leave_on_signal) {
      std::raise(SIGTERM);
    } else {
      crew.server().Stop();
    }
    int saved = 0;
    for (const Result& result : crew.Finish()) {
      CHECK(absl::IsCancelled(result.status));
      saved += absl::StrContains(result.status.message(), "with a checkpoint after");
    }
    // All were signalled, but the first to say so may have left by then.
    CHECK(saved >= (options.recovery.leave_on_signal ? 1 : 3));
  }
  CheckBadInput(Crew(1, options).Finish().front().status,
                "holds the checkpoints of an earlier run");

  options.recovery.start = Recovery::Start::kResume;
  options.batches_per_update = 2;
  CheckBadInput(Crew(1, options).Finish().front().status,
                R"(batches_per_update is "4" in the checkpoint but "2" now)");

  options.batches_per_update = 0;
  Crew resumed(2, options);
  CheckAsIfUndisturbed(resumed.Finish());
  CHECK(resumed.Finish().back().restarts.at(0).batches > kMidway);
}

// With a sparse table, a frozen tensor, and optimizers with no, one and two arrays of state.
absl::StatusOr<std::vector<float>> TrainKeptJob(Recovery recovery) {
  Model model;
  const Param dense = model.Add({"dense", "W"}, {3}, Constant(1));
  const Param bias = model.Add({"dense", "b"}, {2}, Constant(2));
  const Param table =
      model.Add({"embed", "E"}, {2, 2}, Constant(3), {.sparse = true, .frozen = true});
  const Param frozen = model.Add({"dense", "frozen"}, {1}, Constant(4), {.frozen = true});
  model.SetFact("labels", "A, B");
  const Optimizer optimizer =
      Adam({.learn_rate = 0.1}).WithGroup({bias}, Sgd({.momentum = 0.5})).WithAverages(0.5);
  ASSIGN_OR_RETURN(Worker worker, Worker::Join(model, optimizer,
                                               {.batches = 12,
                                                .batches_per_update = 2,
                                                .pause_every = 2,
                                                .recovery = std::move(recovery)}));
  std::vector<float> seen(10);
  const auto compute = [&](Batch& batch) {
    for (const Param param : {dense, bias}) {
      std::ranges::transform(batch.Pull(param), batch.Gradient(param).begin(),
                             [&, i = 0](float value) mutable {
                               return value * batch.Pull(frozen)[0] + static_cast<float>(++i);
                             });
    }
    return BatchResult{};
  };
  const auto pause = [&](Pause& each) {
    if (each.version() == 1) RETURN_IF_ERROR(each.Set(table, std::vector<float>{5, 6, 7, 8}));
    if (each.version() == 1) RETURN_IF_ERROR(each.Set(frozen, std::vector<float>{0.5}));
    RETURN_IF_ERROR(each.Read(dense, 0, std::span(seen).first(3), Weights::kAveraged));
    RETURN_IF_ERROR(each.Read(bias, 0, std::span(seen).subspan(3, 2)));
    RETURN_IF_ERROR(each.Read(frozen, 0, std::span(seen).subspan(5, 1)));
    return each.Read(table, 0, std::span(seen).last(4));
  };
  RETURN_IF_ERROR(worker.Run({compute, [](int64_t) { return RowNames(); }, pause}));
  return seen;
}

TEST_CASE("A job resumes from a kept checkpoint of format 1") {
  const ScratchDir folder;
  std::filesystem::copy(PEERTRAIN_SOURCE_DIR "/tests/data/job-format-1", folder / "saved");
  std::optional<Restart> restart;
  const auto restore = [&](const Restart& from) {
    restart = from;
    return absl::OkStatus();
  };
  // This machine's arithmetic may be another.
  const std::vector<float> resumed = Unwrap(TrainKeptJob({.restore = restore,
                                                          .checkpoint_folder = folder / "saved",
                                                          .start = Recovery::Start::kResume,
                                                          .allow_inexact = true}));
  REQUIRE(restart);
  CHECK(restart->batches == 6);
  CHECK(restart->states == std::vector<std::string>{"mine"});
  const std::vector<float> whole = Unwrap(TrainKeptJob({}));
  for (size_t i = 0; i < whole.size(); ++i) CHECK(std::abs(resumed[i] - whole[i]) < 1e-6);
}

TEST_CASE("Recovery's options and hooks are checked") {
  const auto join = [](Recovery recovery) {
    return Worker::Join(OneTensor(), Sgd({}), {.batches = 10'000, .recovery = std::move(recovery)});
  };
  CheckBadInput(join({.start = Recovery::Start::kResume}), "checkpoint_folder is empty");
  CheckBadInput(join({.snapshot_every = 1s, .snapshots = false}), "snapshots is false");
  const ScratchDir folder;
  Worker worker =
      Unwrap(join({.save = [] { return std::string(Recovery::kMaxStateBytes + 1, 'x'); },
                   .checkpoint_folder = folder / "saved",
                   .checkpoint_every = 0ms}));
  const auto slowly = [](Batch& batch) {
    std::this_thread::sleep_for(1ms);
    return Descend(batch);
  };
  CheckBadInput(worker.Run(slowly), "Recovery::save gave 1048577 bytes");
}

TEST_CASE("Each part's copy is on another host, if there is one") {
  const auto guardians = [](const std::string& hosts) {
    std::vector<Member> members;
    for (const char host : hosts) members.push_back({.host = {host}});
    return Guardians(members);
  };
  CHECK(guardians("a") == std::vector<int>{0});
  CHECK(guardians("aaa") == std::vector<int>{1, 2, 0});
  CHECK(guardians("aabb") == std::vector<int>{2, 3, 0, 1});
  CHECK(guardians("aaab") == std::vector<int>{3, 3, 3, 0});
}

TEST_CASE("A blob that memory has no room for is kept in a file") {
  const auto open_files = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const Vault::MakeBlob make = ScratchBlobs(/*memory_bytes=*/40);
  const auto before = open_files();
  const auto in_memory = Unwrap(make(8));
  CHECK(open_files() == before);
  const auto in_file = Unwrap(make(8));
  CHECK(open_files() == before + 1);
  for (const auto& blob : {in_memory, in_file}) {
    std::vector<float> floats = {1, 2, 3};
    REQUIRE_OK(blob->Write(5, floats));
    REQUIRE_OK(blob->Read(6, std::span(floats).first(2)));
    CHECK(floats == std::vector<float>{2, 3, 3});
  }
}

TEST_CASE("A snapshot costs its copying, and its share of the traffic") {
  const SnapshotMeter::Clock::time_point start;
  SnapshotMeter meter(start);
  meter.AddWork(4s);
  meter.AddTraffic(100, /*of_snapshot=*/true);
  CHECK(meter.SecondsAt(start + 20s) == 20);
  meter.AddTraffic(700, /*of_snapshot=*/false);
  CHECK(meter.SecondsAt(start + 20s) == 6);
}

TEST_CASE("A snapshot takes over the memory of one that was dropped, and never of a live one") {
  const Vault::MakeBlob make = ScratchBlobs(/*memory_bytes=*/64);
  std::shared_ptr<Blob> first = Unwrap(make(8));
  const auto second = Unwrap(make(8));
  const float* memory = first->data();
  CHECK(second->data() != memory);
  REQUIRE_OK(first->Write(0, std::vector<float>{7}));
  first.reset();
  first = Unwrap(make(8));
  REQUIRE(first->data() == memory);
  CHECK(*memory == 7);
  // What lies spare does not keep another size out.
  first.reset();
  CHECK(Unwrap(make(5))->data() != nullptr);
}

}  // namespace
}  // namespace peertrain::test
