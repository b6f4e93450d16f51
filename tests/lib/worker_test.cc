#include <array>
#include <future>

#include "base/status.h"
#include "lib/threaded_job.h"

namespace peertrain::test {
namespace {

constexpr Param kWeights{0};

Model OneTensor(Shape shape = {100, 100}, ParamOptions options = {}) {
  Model model;
  model.Add({"dense", "W"}, std::move(shape), Constant(0), options);
  return model;
}

// Each update lowers every value by 1.
absl::StatusOr<BatchResult> Descend(Batch& batch) {
  for (float& g : batch.Gradient(kWeights)) g = 1;
  return BatchResult{};
}

absl::Status JoinAndRun(const JobOptions& options, const Callbacks& callbacks,
                        const Model& model = OneTensor(),
                        const Optimizer& optimizer = Sgd({.learn_rate = 1.0})) {
  ASSIGN_OR_RETURN(Worker worker, Worker::Join(model, optimizer, options));
  return worker.Run(callbacks);
}

const JobOptions kAlone{.batches = 3, .placement = Placement{}};

TEST_CASE("Pauses sum, gather and stop the job for all") {
  std::array<std::vector<double>, 3> seen;
  std::array<std::vector<std::string>, 3> gathered;
  const auto statuses = RunWorkers(
      3, {.batches = kUnlimitedBatches, .pause_every = 6}, [&](const JobOptions& options) {
        const int rank = options.placement->rank;
        const auto pause = [&](Pause& at) {
          std::array<double, 1> sum{rank + 1.0};
          RETURN_IF_ERROR(at.Sum(sum));
          ASSIGN_OR_RETURN(gathered[rank], at.Gather(std::string(rank, 'x')));
          seen[rank].insert(seen[rank].end(), {sum[0], at.Pull(kWeights)[9999]});
          if (rank == 1 && at.stats().batches == 12) at.Stop();
          return absl::OkStatus();
        };
        return JoinAndRun(options, {.compute = Descend, .pause = pause});
      });
  for (int rank = 0; rank < 3; ++rank) {
    REQUIRE_OK(statuses[rank]);
    CHECK(seen[rank] == std::vector<double>{6, -2, 6, -4});
    CHECK(gathered[rank] == std::vector<std::string>{"", "x", "xx"});
  }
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

TEST_CASE("Pauses whose collective calls differ fail instead of mixing them up") {
  const auto statuses = RunWorkers(2, {.batches = 2}, [](const JobOptions& options) {
    const auto pause = [&](Pause& at) {
      return options.placement->rank ? at.Gather("x").status() : absl::OkStatus();
    };
    return JoinAndRun(options, {.compute = Descend, .pause = pause});
  });
  CHECK_FALSE(statuses[0].ok());
  CHECK_FALSE(statuses[1].ok());
  CheckBadInput(absl::IsAborted(statuses[0]) ? statuses[1] : statuses[0], "different calls");
}

TEST_CASE("A bad model, optimizer or option is named at the join") {
  Model twice = OneTensor();
  twice.Add({"dense", "W"}, {1}, Constant(0));
  CheckBadInput(JoinAndRun(kAlone, {Descend}, twice), "dense/W was added twice");
  CheckBadInput(JoinAndRun(kAlone, {Descend}, Model()), "no parameters");
  CheckBadInput(JoinAndRun(kAlone, {Descend}, OneTensor({3, 0})), "[3, 0]");
  CheckBadInput(JoinAndRun(kAlone, {Descend}, OneTensor({3}, {true})), "row_transport");
  CheckBadInput(JoinAndRun(kAlone, {Descend}, OneTensor(), Adam({.beta2 = 1})), "beta2 is 1");
  CheckBadInput(JoinAndRun(kAlone, {Descend}, OneTensor(), Sgd({-1.0})), "learn_rate is -1");
  CheckBadInput(JoinAndRun({.placement = Placement{}}, {Descend}), "batches is 0");
  CheckBadInput(JoinAndRun({.batches = 1, .placement = Placement{.workers = 2}}, {Descend}),
                "coordinator");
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
  CheckBadInput(JoinAndRun(kAlone, {[](Batch& batch) {
                             batch.Push(kWeights);
                             return Descend(batch);
                           }}),
                "dense/W was used after its Push");
  CheckBadInput(JoinAndRun(kAlone, {[](Batch&) { return BatchResult{.weight = -1}; }}),
                "weight -1");

  const Model table = OneTensor({10, 2}, {.row_transport = true});
  CheckBadInput(JoinAndRun(kAlone, {Descend}, table), "name_rows is not set");
  const auto beyond = [](RowNames& names) { names.Add(kWeights, std::array<uint32_t, 1>{10}); };
  CheckBadInput(JoinAndRun(kAlone, {Descend, beyond}, table), "row 10");

  const Schedule turns_negative("1 - batch", [](int64_t batch) { return 1.0 - batch; });
  CheckBadInput(JoinAndRun(kAlone, {Descend}, OneTensor(), Sgd({turns_negative})),
                "learn_rate at batch 2");
}

TEST_CASE("Final values exist only after one successful Run") {
  Worker worker = Unwrap(Worker::Join(OneTensor(), Sgd({1.0}), kAlone));
  CHECK(worker.Pull(kWeights).size() == 0);
  CHECK(worker.ParamsSha256().empty());
  REQUIRE_OK(worker.Run(Descend));
  CheckBadInput(worker.Run(Descend), "twice");
  CHECK(worker.Pull(kWeights)[0] == -3);
}

}  // namespace
}  // namespace peertrain::test
