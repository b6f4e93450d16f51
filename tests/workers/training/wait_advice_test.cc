#include "training/wait_advice.h"

#include <vector>

#include "absl/strings/match.h"
#include "support/test.h"

namespace peertrain::trainer {
namespace {

// Each split is of 1,000 batches, so its seconds are a batch's milliseconds. A host for each.
std::vector<WorkerTime> WorkersWith(const std::vector<TimeSplit>& splits) {
  std::vector<WorkerTime> workers;
  for (const TimeSplit& split : splits) {
    const int rank = std::ssize(workers);
    workers.push_back({.info = {.rank = rank, .host = absl::StrCat("h", rank), .device = "cpu"},
                       .lately = split,
                       .batches_lately = 1000});
  }
  return workers;
}

std::string AdviceFor(const std::vector<WorkerTime>& workers, const ModeOptions& exchange = {}) {
  const int quorum = exchange.batches_per_update.value_or(std::ssize(workers));
  return AdviseOnWaiting(
      {.workers = workers, .exchange = exchange, .batches_per_update = quorum, .cores = 2});
}

constexpr TimeSplit kWorking{.compute = 10, .wait = 9, .pause = 500};
constexpr TimeSplit kWaiting{.data = 1, .compute = 8, .wait = 30, .optimizer = 1};

TEST_CASE("There is no advice unless half of the workers wait more than they work") {
  CHECK(AdviceFor(WorkersWith({kWorking, kWorking})).empty());
  CHECK(AdviceFor(WorkersWith({kWorking, kWorking, kWaiting})).empty());
  CHECK(AdviceFor(WorkersWith({kWaiting})).empty());

  std::vector<WorkerTime> workers = WorkersWith({kWaiting, kWaiting});
  CHECK_FALSE(AdviceFor(workers).empty());
  workers[1].batches_lately = 0;
  CHECK(AdviceFor(workers).empty());
}

TEST_CASE("The advice names the one rank that the others wait for") {
  const TimeSplit slow{.compute = 38, .wait = 2};
  CHECK(AdviceFor(WorkersWith({kWaiting, slow})) ==
        "Workers wait 30 ms for each batch of 10 ms, because rank 1 on h1 needs 38 ms, and no mode "
        "lessens its share: free its cores of other work, or go on without it with --resume.");
  CHECK(absl::StrContains(AdviceFor(WorkersWith({kWaiting, kWaiting, slow, kWaiting})), "rank 2"));
}

TEST_CASE("The advice asks for more owners when the few are busy stepping") {
  const auto workers = WorkersWith({{.compute = 9, .wait = 2, .optimizer = 29}, kWaiting});
  CHECK(absl::StrContains(AdviceFor(workers, {.owners = 1}), "raise --owners"));
  CHECK_FALSE(absl::StrContains(AdviceFor(workers), "--owners"));
}

TEST_CASE("When all wait, the advice is what the job does not use yet") {
  const TimeSplit a_little_slower{.compute = 13, .wait = 27};
  const auto workers = WorkersWith({kWaiting, a_little_slower});
  CHECK(
      AdviceFor(workers) ==
      "Workers wait 30 ms for each batch of 10 ms, because the exchange is slow or they "
      "are late in turns: try a "
      "larger --training.batcher.size, --mode stale, --mode local, --wire bf16 or fewer workers.");
  CHECK(AdviceFor(workers, {.mode = Mode::kLocal, .wire = Wire::kInt8})
            .ends_with("size, --local-steps 64 or fewer workers."));

  const auto many = WorkersWith(std::vector(64, kWaiting));
  CHECK(absl::StrContains(AdviceFor(many), "--owners 8"));
  CHECK_FALSE(absl::StrContains(AdviceFor(many, {.owners = 8}), "--owners"));
}

TEST_CASE("The advice blames small updates and too few cores before the exchange") {
  auto workers = WorkersWith(std::vector(4, kWaiting));
  CHECK(AdviceFor(workers, {.batches_per_update = 1}).ends_with("--batches-per-update 4."));
  CHECK(AdviceFor(workers, {.batches_per_update = 5}).ends_with("--batches-per-update 8."));
  CHECK(absl::StrContains(AdviceFor(workers, {.mode = Mode::kStale, .batches_per_update = 1}),
                          "the exchange"));
  for (WorkerTime& worker : workers) worker.info.host = "laptop";
  CHECK(absl::StrContains(AdviceFor(workers), "laptop runs 4 threads on 2 cores"));
}

}  // namespace
}  // namespace peertrain::trainer
