#include <array>
#include <cmath>
#include <future>
#include <thread>

#include "base/status.h"
#include "lib/one_tensor.h"

namespace peertrain::test {
namespace {

absl::Status JoinAndRun(const JobOptions& options, const Callbacks& callbacks,
                        const Model& model = OneTensor(),
                        const Optimizer& optimizer = Sgd({.learn_rate = 1.0})) {
  ASSIGN_OR_RETURN(Worker worker, Worker::Join(model, optimizer, options));
  return worker.Run(callbacks);
}

const JobOptions kAlone{.batches = 3, .placement = Placement{}};

TEST_CASE("Pauses sum, gather and stop the job for all") {
  RunChecked(
      3, {.batches = kUnlimitedBatches, .pause_every = 6}, [](Worker& worker, Checks& check) {
        std::vector<double> seen;
        const auto pause = [&](Pause& at) {
          std::array<double, 1> sum{worker.rank() + 1.0};
          RETURN_IF_ERROR(worker.Sum(sum));
          ASSIGN_OR_RETURN(const auto gathered, worker.Gather(std::string(worker.rank(), 'x')));
          check.That(gathered == std::vector<std::string>{"", "x", "xx"} && !at.last());
          seen.insert(seen.end(),
                      {sum[0], at.Pull(kWeights)[9999], static_cast<double>(at.version())});
          if (worker.rank() == 1 && at.stats().batches == 12) at.Stop();
          return absl::OkStatus();
        };
        RETURN_IF_ERROR(worker.Run({.compute = Descend, .pause = pause}));
        check.That(seen == std::vector<double>{6, -2, 2, 6, -4, 4});
        return absl::OkStatus();
      });
}

TEST_CASE("Workers that differ are refused, with the difference named") {
  const auto refusals = [](const std::function<absl::Status(JobOptions)>& odd_one) {
    return RunWorkers(2, {.batches = 4}, [&](const JobOptions& options) {
      return options.placement->rank ? odd_one(options) : JoinAndRun(options, {Descend});
    });
  };
  for (const auto& status : refusals([](const JobOptions& options) {
         return JoinAndRun(options, {Descend}, OneTensor({100, 99}));
       })) {
    CheckBadInput(status, "dense/W");
    CheckBadInput(status, "[100, 99]");
  }
  for (const auto& status : refusals([](const JobOptions& options) {
         return JoinAndRun(options, {Descend}, OneTensor(), Sgd({.learn_rate = 0.25}));
       })) {
    CheckBadInput(status, "learn_rate 0.25");
  }
  for (const auto& status : refusals([](JobOptions options) {
         options.seed = 5;
         return JoinAndRun(options, {Descend});
       })) {
    CheckBadInput(status, "seed");
  }
  for (const auto& status : refusals([](JobOptions options) {
         options.mode = Mode::kAsync;
         options.staleness = 0;
         return JoinAndRun(options, {Descend});
       })) {
    CheckBadInput(status, "async");
  }
  for (const auto& status : refusals([](JobOptions options) {
         options.wire = Wire::kBf16;
         return JoinAndRun(options, {Descend});
       })) {
    CheckBadInput(status, "bf16");
  }
  for (const auto& status : refusals([](JobOptions options) {
         options.placement->threads = 2;
         return JoinAndRun(options, {Descend});
       })) {
    CheckBadInput(status, "threads per worker");
  }
}

TEST_CASE("One worker's error ends the job, and the others learn its rank and cause") {
  const auto statuses = RunWorkers(3, {.batches = 100}, [](const JobOptions& options) {
    return JoinAndRun(options, {[](Batch& batch) {
                        return batch.index() == 7 ? absl::DataLossError("bad sector")
                                                  : Descend(batch);
                      }});
  });
  CHECK(absl::IsDataLoss(statuses[1]));
  for (const int rank : {0, 2}) {
    CheckError(statuses[rank], absl::StatusCode::kAborted, "rank 1");
    CheckError(statuses[rank], absl::StatusCode::kAborted, "bad sector");
  }
}

TEST_CASE("A worker that leaves without running is reported lost") {
  const auto statuses = RunWorkers(2, {.batches = 4}, [](const JobOptions& options) {
    return options.placement->rank ? Worker::Join(OneTensor(), Sgd({1.0}), options).status()
                                   : JoinAndRun(options, {Descend});
  });
  CheckError(statuses[0], absl::StatusCode::kAborted, "rank 1");
}

TEST_CASE("A wait for a stuck worker ends, and says for whom it was") {
  std::promise<void> gave_up;
  const auto statuses = RunWorkers(2, {.batches = 4}, [&](JobOptions options) {
    if (options.placement->rank == 1) {
      return JoinAndRun(options, {[&](Batch& batch) {
                          if (batch.index() == 1) gave_up.get_future().wait();
                          return Descend(batch);
                        }});
    }
    options.timeout = std::chrono::milliseconds(500);
    absl::Status status = JoinAndRun(options, {Descend});
    gave_up.set_value();
    return status;
  });
  CheckError(statuses[0], absl::StatusCode::kDeadlineExceeded, "from rank 1");
}

TEST_CASE("A worker with no data waits past its timeout while the others make progress") {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kTimeout(1500);
  const auto statuses = RunWorkers(2, {}, [&](JobOptions options) {
    const bool has_data = options.placement->rank == 1;
    if (!has_data) options.timeout = kTimeout;
    ASSIGN_OR_RETURN(Worker worker, Worker::Join(OneTensor(), Sgd({1.0}), options));
    for (const auto end = Clock::now() + 1.5 * kTimeout; has_data && Clock::now() < end;) {
      RETURN_IF_ERROR(DescendFor(worker, 1));
      std::this_thread::sleep_for(kTimeout / 50);
    }
    return worker.Finish();
  });
  for (const absl::Status& status : statuses) REQUIRE_OK(status);
}

TEST_CASE("Abort ends the job for all, and every later call repeats the cause") {
  RunChecked(3, {}, [](Worker& worker, Checks& check) {
    const bool aborts = worker.rank() == 1;
    RETURN_IF_ERROR(worker.Barrier());
    if (aborts) worker.Abort(absl::DataLossError("bad sector"));
    const auto code = aborts ? absl::StatusCode::kDataLoss : absl::StatusCode::kAborted;
    check.Error(DescendFor(worker, 2), code, {"bad sector"});
    check.Error(worker.Barrier(), code, {"bad sector"});
    check.Error(worker.BeginPause(), code, {"bad sector"});
    check.Error(worker.Finish(), code, {"bad sector"});
    check.That(worker.done() && worker.Pull(kWeights).size() == 0);
    return absl::OkStatus();
  });
}

TEST_CASE("A bad model, optimizer or option is named at the join") {
  Model twice = OneTensor();
  twice.Add({"dense", "W"}, {1}, Constant(0));
  CheckBadInput(JoinAndRun(kAlone, {Descend}, twice), "dense/W was added twice");
  CheckBadInput(JoinAndRun(kAlone, {Descend}, Model()), "no parameters");
  Model reserved = OneTensor();
  reserved.SetFact("the job's seed", "mine");
  CheckBadInput(JoinAndRun(kAlone, {Descend}, reserved), "give Model::SetFact another");
  CheckBadInput(JoinAndRun(kAlone, {Descend}, OneTensor({3, 0})), "[3, 0]");
  CheckBadInput(JoinAndRun(kAlone, {Descend}, OneTensor({3}, {true})), "row_transport");
  CheckBadInput(JoinAndRun(kAlone, {Descend}, OneTensor(), Adam({.beta2 = 1})), "beta2 is 1");
  CheckBadInput(JoinAndRun(kAlone, {Descend}, OneTensor(), Sgd({-1.0})), "learn_rate is -1");
  CheckBadInput(JoinAndRun(kAlone, {Descend}, OneTensor({3}, {.sparse = true})), "sparse");
  CheckBadInput(JoinAndRun(kAlone, {Descend}, OneTensor({3}, {.frozen = true})), "are frozen");
  Model short_of_values;
  short_of_values.Add({"dense", "W"}, {2, 3}, std::vector<float>(5));
  CheckBadInput(JoinAndRun(kAlone, {Descend}, short_of_values),
                "dense/W has shape [2, 3], which is 6 values, but was given 5");
  Model rebuilt;
  rebuilt.Add({"dense", "W"}, {7}, short_of_values.params()[0].initializer);
  CheckBadInput(JoinAndRun(kAlone, {Descend}, rebuilt), "7 values, but was given 5");
  Model not_a_number;
  not_a_number.Add({"dense", "W"}, {2}, Constant(std::nanf("")));
  CheckBadInput(JoinAndRun(kAlone, {Descend}, not_a_number), "dense/W");
  CheckBadInput(JoinAndRun({.placement = Placement{}}, {Descend}), "batches is unset");
  CheckBadInput(JoinAndRun({.batches = 0, .placement = Placement{}}, {Descend}), "batches is 0");
  CheckBadInput(JoinAndRun({.batches = 1, .placement = Placement{.workers = 2}}, {Descend}),
                "coordinator");
}

TEST_CASE("Options that contradict each other are refused, with both named") {
  const auto check_refused = [](JobOptions options, const char* one, const char* other,
                                const Optimizer& optimizer = Sgd({}),
                                const Model& model = OneTensor()) {
    options.placement = Placement{};
    const absl::Status status = Worker::Join(model, optimizer, options).status();
    CheckBadInput(status, one);
    CheckBadInput(status, other);
  };
  for (const auto& [mode, name] : {std::pair(Mode::kSync, "mode is sync"),
                                   {Mode::kStale, "mode is stale"},
                                   {Mode::kAsync, "mode is async"},
                                   {Mode::kLocal, "mode is local"}}) {
    if (mode == Mode::kSync || mode == Mode::kLocal) {
      check_refused({.batches = 9, .mode = mode, .staleness = 0}, "staleness is 0", name);
    }
    if (mode == Mode::kLocal) continue;
    check_refused({.batches = 9, .mode = mode, .local_steps = 4}, "local_steps is 4", name);
    check_refused({.batches = 9, .mode = mode, .outer_optimizer = Sgd({})}, "outer_optimizer",
                  name);
    if (mode == Mode::kAsync) continue;
    check_refused({.batches_per_update = 3, .mode = mode}, "batches_per_update is 3",
                  "batches is unset");
  }
  check_refused({.pause_every = 5}, "pause_every is 5", "batches is unset");
  check_refused({.batches = 9, .batches_per_update = 3, .mode = Mode::kLocal},
                "batches_per_update is 3", "local");
  check_refused({.mode = Mode::kAsync, .credit = 2}, "credit is 2", "async");
  check_refused({.mode = Mode::kAsync}, "WithMeanClip", "async", Sgd({}).WithMeanClip(1));
  check_refused({.mode = Mode::kLocal, .outer_optimizer = Sgd({}).WithAverages()},
                "outer_optimizer", "WithAverages");
  check_refused({.mode = Mode::kLocal, .outer_optimizer = Sgd({.momentum = 2})}, "outer_optimizer",
                "momentum is 2");

  const Model sparse = OneTensor({9, 2}, {.sparse = true});
  check_refused({.mode = Mode::kLocal}, "dense/W is sparse", "local", Sgd({}), sparse);
  check_refused({}, "dense/W is a sparse", "averages", Sgd({}).WithAverages(), sparse);
  Model partly_frozen = OneTensor();
  const Param frozen = partly_frozen.Add({"old", "W"}, {2}, Constant(0), {.frozen = true});
  check_refused({}, "old/W is frozen", "group 1", Sgd({}).WithGroup({frozen}, Adam({})),
                partly_frozen);
}

TEST_CASE("GPUs that were asked for are not ignored by a program that computes on the CPU") {
  for (const char* gpus : {"all", "0,2"}) {
    CheckBadInput(JoinAndRun({.batches = 1, .placement = Placement{.gpus = gpus}}, {Descend}),
                  "--gpus");
  }
  REQUIRE_OK(JoinAndRun({.batches = 1, .placement = Placement{.gpus = "none"}}, {Descend}));
}

TEST_CASE("On the CPU, a pause's host view is the values themselves") {
  bool same = false;
  const auto pause = [&](Pause& at) {
    same = at.PullToHost(kWeights).data() == at.Pull(kWeights).data();
    return absl::OkStatus();
  };
  REQUIRE_OK(JoinAndRun(kAlone, {.compute = Descend, .pause = pause}));
  CHECK(same);
}

TEST_CASE("Misuse within a job is named by Run") {
  CheckBadInput(JoinAndRun(kAlone, {}), "compute is not set");
  CheckBadInput(JoinAndRun(kAlone, {[](Batch& batch) {
                             CHECK(batch.Pull({4}).size() == 0);
                             return BatchResult{};
                           }}),
                "Param 4");
  CheckError(JoinAndRun(kAlone, {[](Batch& batch) {
                          REQUIRE_OK(batch.Push(kWeights));
                          return Descend(batch);
                        }}),
             absl::StatusCode::kFailedPrecondition, "dense/W was used after its Push");
  CheckBadInput(JoinAndRun(kAlone, {[](Batch&) { return BatchResult{.weight = -1}; }}),
                "weight -1");

  const Model table = OneTensor({10, 2}, {.row_transport = true});
  CheckBadInput(JoinAndRun(kAlone, {Descend}, table), "name_rows is not set");
  const auto beyond = [](int64_t) { return RowNames().Add(kWeights, std::array<uint32_t, 1>{10}); };
  CheckBadInput(JoinAndRun(kAlone, {Descend, beyond}, table), "row 10");

  const Schedule turns_negative("1 - batch", [](int64_t batch) { return 1.0 - batch; });
  CheckError(JoinAndRun(kAlone, {Descend}, OneTensor(), Sgd({turns_negative})),
             absl::StatusCode::kOutOfRange, "learn_rate at batch 2");
}

TEST_CASE("Final values exist only after one successful Run") {
  Worker worker = Unwrap(Worker::Join(OneTensor(), Sgd({1.0}), kAlone));
  CHECK(worker.Pull(kWeights).size() == 0);
  CHECK(worker.ParamsSha256().empty());
  REQUIRE_OK(worker.Run(Descend));
  CheckError(worker.Run(Descend), absl::StatusCode::kFailedPrecondition, "after the job ended");
  CHECK(worker.Pull(kWeights)[0] == -3);
}

}  // namespace
}  // namespace peertrain::test
