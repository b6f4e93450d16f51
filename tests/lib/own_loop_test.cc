// What a loop of one's own can call, and what it gets for calling it wrongly.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "lib/one_tensor.h"

namespace peertrain::test {
namespace {

constexpr auto kBadInput = absl::StatusCode::kInvalidArgument;
constexpr Param kTable{1}, kFrozen{2};

using Floats = std::vector<float>;
using Rows = std::vector<uint32_t>;

template <typename Values>
bool AllAre(const Values& values, float expected) {
  return values.size() > 0 &&
         std::all_of(values.begin(), values.end(), [&](float value) { return value == expected; });
}

// Each value of the sparse table is its own position. It has several owners.
Model ThreeKinds() {
  Model model = OneTensor({2, 3});
  model.Add({"embed", "E"}, {10'000, 2},
            [](const Shape&, Random, int64_t offset, std::span<float> values) {
              std::iota(values.begin(), values.end(), static_cast<float>(offset));
            },
            {.sparse = true});
  model.Add({"old", "W"}, {4}, Constant(5), {.frozen = true});
  return model;
}

TEST_CASE("Collective calls work between batches, however uneven the data") {
  const Mode mode = GENERATE(Mode::kSync, Mode::kStale, Mode::kAsync, Mode::kLocal);
  RunChecked(3, {.mode = mode}, [](Worker& worker, Checks& check) {
    const int rank = worker.rank();
    RETURN_IF_ERROR(DescendFor(worker, 3 * rank));
    RETURN_IF_ERROR(worker.Barrier());
    check.That(worker.job_stats().batches >= 9);

    RETURN_IF_ERROR(DescendFor(worker, rank == 0 ? 20 : 0));
    // Only in rank order does the 1 survive.
    std::array<double, 2> sums{rank + 1.0, std::array{1e30, -1e30, 1.0}[rank]};
    RETURN_IF_ERROR(worker.Sum(sums));
    check.That(sums == std::array{6.0, 1.0});

    std::array<int, 1> number{rank + 40};
    RETURN_IF_ERROR(worker.Broadcast(std::as_writable_bytes(std::span(number)), 2));
    check.That(number[0] == 42);

    RETURN_IF_ERROR(DescendFor(worker, 1));
    ASSIGN_OR_RETURN(const auto all, worker.Gather(std::string(rank, '\0')));
    check.That(all.size() == 3 && all[0].empty() && all[2] == std::string(2, '\0'));
    RETURN_IF_ERROR(worker.Finish());
    check.That(worker.done() && worker.Finish().ok() && worker.job_stats().batches == 32);
    return absl::OkStatus();
  });
}

TEST_CASE("Collective calls carry more than one message can") {
  RunChecked(2, {.batches = 2}, [](Worker& worker, Checks& check) {
    std::vector<double> expected(600'001);
    std::iota(expected.begin(), expected.end(), 0);
    std::vector<double> values = worker.rank() == 1 ? expected : std::vector(expected.size(), -1.0);
    RETURN_IF_ERROR(worker.Broadcast(std::as_writable_bytes(std::span(values)), 1));
    check.That(values == expected);
    RETURN_IF_ERROR(worker.Sum(values));
    for (double& value : expected) value *= 2;
    check.That(values == expected);
    // One is a whole number of messages long.
    const std::vector texts{std::string(4 << 20, 'a'), std::string(9 << 20, 'b') + "end"};
    ASSIGN_OR_RETURN(const auto all, worker.Gather(texts[worker.rank()]));
    check.That(all == texts);
    return worker.Run(Descend);
  });
}

TEST_CASE("Collective calls that differ are refused on every worker, and the job goes on") {
  const std::optional<int64_t> batches = GENERATE(std::optional<int64_t>(), 4);
  RunChecked(2, {.batches = batches}, [](Worker& worker, Checks& check) {
    const bool first = worker.rank() == 0;
    std::vector<double> values(first ? 2 : 3, 7);
    RETURN_IF_ERROR(DescendFor(worker, 1));
    check.Error(worker.Sum(values), kBadInput, {"Sum of 2", "Sum of 3"});
    check.Error(first ? worker.Barrier() : worker.Sum(values), kBadInput, {"Barrier", "Sum of 3"});
    check.Error(worker.Broadcast({}, worker.rank()), kBadInput, {"from rank 0", "from rank 1"});
    check.Error(worker.Broadcast({}, 2), kBadInput, {"rank 2", "2 workers"});
    check.That(AllAre(values, 7));
    RETURN_IF_ERROR(DescendFor(worker, 1));

    ASSIGN_OR_RETURN(Pause pause, worker.BeginPause());
    check.Error(first ? pause.End() : worker.Barrier(), kBadInput, {"end of a pause", "Barrier"});
    RETURN_IF_ERROR(worker.Finish());
    check.That(AllAre(worker.Pull(kWeights), -2));
    return absl::OkStatus();
  });
}

TEST_CASE("A pause that meets another worker's barrier ends the job, rather than hanging it") {
  const Mode mode = GENERATE(Mode::kSync, Mode::kAsync);
  RunChecked(2, {.mode = mode}, [](Worker& worker, Checks& check) {
    RETURN_IF_ERROR(DescendFor(worker, 1));
    const absl::Status status = worker.rank() == 0 ? worker.Finish() : worker.Barrier();
    check.Error(status, absl::StatusCode::kAborted, {"different calls", "Barrier"});
    check.That(worker.done());
    return absl::OkStatus();
  });
}

TEST_CASE("A worker that finishes early lets the others pause and go on") {
  const Mode mode = GENERATE(Mode::kSync, Mode::kStale, Mode::kAsync, Mode::kLocal);
  const bool stops = GENERATE(false, true);
  RunChecked(3, {.mode = mode}, [&](Worker& worker, Checks& check) {
    // Rank 0 finishes at once, and rank 1 from within the first pause.
    for (int epoch = 0; epoch < 4 && worker.rank() > 0 && !worker.done(); ++epoch) {
      RETURN_IF_ERROR(DescendFor(worker, 5));
      ASSIGN_OR_RETURN(Pause pause, worker.BeginPause());
      if (worker.rank() == 1) break;
      if (stops && epoch == 1) pause.Stop();
      RETURN_IF_ERROR(pause.End());
    }
    RETURN_IF_ERROR(worker.Finish());
    check.That(worker.job_stats().batches == (stops ? 15 : 25));
    return absl::OkStatus();
  });
}

TEST_CASE("A collective call that a finished worker will never make ends the job") {
  RunChecked(2, {}, [](Worker& worker, Checks& check) {
    if (worker.rank() == 1) {
      ASSIGN_OR_RETURN(Pause pause, worker.BeginPause());
      check.Error(worker.Barrier(), kBadInput, {"different calls", "Barrier"});
      check.Error(pause.End(), absl::StatusCode::kAborted, {"in Finish", "Barrier"});
    } else {
      check.Error(worker.Finish(), absl::StatusCode::kAborted, {"in Finish", "Barrier"});
    }
    check.That(worker.done());
    return absl::OkStatus();
  });
}

TEST_CASE("A schedule follows the batches that were computed, however uneven the data") {
  const Mode mode = GENERATE(Mode::kSync, Mode::kStale, Mode::kLocal);
  JobOptions options{.mode = mode};
  if (mode == Mode::kLocal) options.local_steps = 1;
  const auto loop = [](Worker& worker, Checks& check) {
    RETURN_IF_ERROR(DescendFor(worker, worker.rank() == 0 ? 4 : 1));
    RETURN_IF_ERROR(worker.Finish());
    check.That(AllAre(worker.Pull(kWeights), -(0 + 2 + 3 + 4)));
    return absl::OkStatus();
  };
  const Schedule rising("the batch", [](int64_t batch) { return static_cast<double>(batch); });
  RunChecked(2, options, loop, OneTensor(), Sgd({.learn_rate = rising}));
}

TEST_CASE("A table with row_transport cannot be used by a batch that did not name it") {
  const auto loop = [](Worker& worker, Checks& check) {
    ASSIGN_OR_RETURN(Batch named, worker.BeginBatch(RowNames().Add(kWeights, {})));
    RETURN_IF_ERROR(named.End(*Descend(named)));

    ASSIGN_OR_RETURN(Batch unnamed, worker.BeginBatch());
    check.Error(unnamed.AddGradient(kWeights, Floats(8, 1)), kBadInput, {"dense/W", "not name"});
    check.Error(unnamed.End(*Descend(unnamed)), kBadInput, {"Gradient", "dense/W", "not name"});
    check.That(unnamed.Pull(kWeights).size() == 8);
    check.Error(unnamed.End({}), kBadInput, {"Pull", "dense/W", "not name"});
    RETURN_IF_ERROR(unnamed.End({}));
    return worker.Finish();
  };
  RunChecked(2, {}, loop, OneTensor({4, 2}, {.row_transport = true}));
}

TEST_CASE("Initial values can come from rank 0 alone") {
  // More than one broadcast's worth.
  constexpr int64_t kRows = 550'000;
  std::array<Floats, 2> seen;
  const auto statuses =
      RunWorkers(2, {.initialize_on_rank_zero = true}, [&](const JobOptions& own) {
        const int rank = own.placement->rank;
        const Initializer position = [rank](const Shape&, Random, int64_t offset,
                                            std::span<float> to) {
          std::iota(to.begin(), to.end(), rank == 0 ? static_cast<float>(offset) : -1e6f);
        };
        Model model;
        model.Add({"dense", "W"}, {2}, Floats{3.0f + rank, 4.0f + rank});
        model.Add({"embed", "E"}, {kRows, 2}, position, {.sparse = true});
        model.Add({"old", "W"}, {2}, position, {.frozen = true});
        ASSIGN_OR_RETURN(Worker worker, Worker::Join(model, Sgd({}), own));
        ASSIGN_OR_RETURN(Pause pause, worker.BeginPause());
        seen[rank] = {pause.Pull(kWeights)[1], pause.Pull(kFrozen)[1], 0, 0, 0, 0};
        RETURN_IF_ERROR(pause.ReadRows(kTable, Rows{kRows - 1, 1}, std::span(seen[rank]).last(4)));
        return worker.Finish();
      });
  for (const int rank : {0, 1}) {
    REQUIRE_OK(statuses[rank]);
    CHECK(seen[rank] == Floats{4, 1, 2 * kRows - 2, 2 * kRows - 1, 2, 3});
  }
}

TEST_CASE("A batch works with buffers of the user's own, and sees a sparse table's named rows") {
  const auto loop = [](Worker& worker, Checks& check) {
    const uint32_t own_row = 5000 + worker.rank();
    ASSIGN_OR_RETURN(
        Batch batch,
        worker.BeginBatch(RowNames().Add(kTable, Rows{9999, 1, 9999}).Add(kTable, Rows{own_row})));
    check.That(Rows(batch.Rows(kTable).begin(), batch.Rows(kTable).end()) ==
               Rows{1, own_row, 9999});
    check.That(batch.PlaceOf(kTable, 9999).value_or(-1) == 2);
    Floats rows(6);
    RETURN_IF_ERROR(batch.PullInto(kTable, rows));
    check.That(rows == Floats{2, 3, 2.0f * own_row, 2.0f * own_row + 1, 19'998, 19'999});

    RETURN_IF_ERROR(batch.AddGradient(kTable, Floats(6, 3)));
    RETURN_IF_ERROR(batch.AddGradient(kWeights, Floats(6, 100)));
    RETURN_IF_ERROR(batch.SetGradient(kWeights, Floats(6, 1)));
    RETURN_IF_ERROR(batch.AddGradient(kWeights, Floats(6, 2)));
    RETURN_IF_ERROR(batch.SetGradient(kFrozen, Floats(4, std::nanf(""))));
    RETURN_IF_ERROR(batch.End({.weight = worker.rank() == 0 ? 2.0 : 1.0}));

    ASSIGN_OR_RETURN(Pause pause, worker.BeginPause());
    check.That(AllAre(pause.Pull(kWeights), -3) && AllAre(pause.Pull(kFrozen), 5));
    RETURN_IF_ERROR(pause.ReadRows(kTable, Rows{9999, 0, 9999}, rows));
    check.That(rows == Floats{19'995, 19'996, 0, 1, 19'995, 19'996});
    // From within a row: the end of 4999, then rank 0's, rank 1's and the start of rank 2's.
    RETURN_IF_ERROR(pause.Read(kTable, 9999, rows));
    check.That(rows == Floats{9999, 9998.5, 9999.5, 10'001.25, 10'002.25, 10'003.25});

    check.That(*worker.OwnersOf(kTable) == std::vector{0, 1, 2} &&
               worker.OwnersOf(kFrozen)->empty());
    RETURN_IF_ERROR(worker.Finish());
    check.That(worker.Pull(kTable).size() == 0 && worker.ParamsSha256().empty());
    return absl::OkStatus();
  };
  RunChecked(3, {}, loop, ThreeKinds());
}

TEST_CASE("Rows that were prefetched outlast a barrier and a pause, and are fresh after them") {
  const Mode mode = GENERATE(Mode::kSync, Mode::kStale, Mode::kAsync);
  const auto loop = [](Worker& worker, Checks& check) {
    RETURN_IF_ERROR(worker.Prefetch(RowNames().Add(kTable, Rows{0, 9999})));
    RETURN_IF_ERROR(worker.Barrier());
    ASSIGN_OR_RETURN(Pause pause, worker.BeginPause());
    RETURN_IF_ERROR(pause.Set(kTable, Floats(20'000, 7)));
    RETURN_IF_ERROR(pause.End());
    ASSIGN_OR_RETURN(Batch batch, worker.BeginBatch());
    check.That(batch.Pull(kTable).rows() == 2 && AllAre(batch.Pull(kTable), 7));
    RETURN_IF_ERROR(batch.End({}));
    return worker.Finish();
  };
  RunChecked(2, {.mode = mode}, loop, ThreeKinds());
}

TEST_CASE("Set replaces a parameter and its average, and training goes on from there") {
  const Mode mode = GENERATE(Mode::kSync, Mode::kStale, Mode::kAsync, Mode::kLocal);
  const auto loop = [](Worker& worker, Checks& check) {
    RETURN_IF_ERROR(DescendFor(worker, 1));
    ASSIGN_OR_RETURN(Pause pause, worker.BeginPause());
    Floats values(worker.rank() == 1 ? 10'000 : 0, 50);
    RETURN_IF_ERROR(pause.Set(kWeights, values, /*root=*/1));
    values.assign(10'000, 0);
    RETURN_IF_ERROR(pause.Read(kWeights, 0, values, Weights::kAveraged));
    check.That(AllAre(values, 50) && AllAre(pause.Pull(kWeights), 50) && pause.version() == 1);
    RETURN_IF_ERROR(pause.End());

    ASSIGN_OR_RETURN(Batch batch, worker.BeginBatch());
    check.That(AllAre(batch.Pull(kWeights), 50) && batch.version() == 1);
    check.That(batch.version(kWeights).value_or(-1) == 1);
    RETURN_IF_ERROR(batch.End(*Descend(batch)));
    RETURN_IF_ERROR(worker.Finish());
    check.That(AllAre(worker.Pull(kWeights), 49));
    return absl::OkStatus();
  };
  RunChecked(2, {.mode = mode, .wire = GENERATE(Wire::kFp32, Wire::kBf16)}, loop, OneTensor(),
             Sgd({.learn_rate = 1}).WithAverages());
}

constexpr Param kUnknown{7};

void MisuseBetweenTasks(Worker& worker, Checks& check) {
  const RowNames beyond = RowNames().Add(kTable, Rows{3, 12'345});
  check.Error(worker.Prefetch(beyond), kBadInput, {"embed/E", "row 12345", "10000 rows"});
  check.Error(worker.BeginBatch(beyond), kBadInput, {"embed/E", "row 12345", "10000 rows"});
  check.Error(worker.BeginBatch(RowNames().Add(kUnknown, Rows{0})), kBadInput, {"Param 7", "3"});
  check.Error(worker.OwnersOf({}), kBadInput, {"Param -1", "3"});
  check.Error(worker.BeginPause(), kOutOfTurn, {"comes next"});
  check.Error(worker.Finish(), kOutOfTurn, {"comes next"});
}

void MisuseOpenBatch(Worker& worker, Batch& batch, Checks& check) {
  Floats five(5, 99);
  check.Error(batch.SetGradient(kWeights, five), kBadInput, {"dense/W", "given 5", "needs 6"});
  check.Error(batch.AddGradient(kTable, five), kBadInput, {"embed/E", "given 5", "needs 4"});
  check.Error(batch.PullInto(kFrozen, five), kBadInput, {"old/W", "given 5", "needs 4"});
  check.That(AllAre(five, 99));
  check.Error(batch.Push(kUnknown), kBadInput, {"Param 7", "3"});
  check.Error(batch.version(kUnknown), kBadInput, {"Param 7", "3"});
  check.Error(batch.PlaceOf(kTable, 12'345), kBadInput, {"embed/E", "row 12345", "10000 rows"});
  check.Error(batch.PlaceOf(kTable, 77), kBadInput, {"embed/E", "row 77", "named"});
  check.Error(worker.Prefetch(RowNames().Add(kTable, Rows{10'000})),
              worker.next_batch() ? kBadInput : kOutOfTurn, {});
  check.Error(worker.BeginBatch(), kOutOfTurn, {"is open"});
  check.Error(worker.Barrier(), kOutOfTurn, {"is open"});
  check.Error(batch.End({.weight = -1}), kBadInput, {"weight -1"});
  check.Error(batch.End({.weight = std::nan("")}), kBadInput, {"weight nan"});

  check.That(batch.Pull(kUnknown).size() == 0);
  check.Error(batch.End({}), kBadInput, {"Param 7"});
  check.That(batch.Push(kWeights).ok());
  check.Error(batch.AddGradient(kWeights, Floats(6, 99)), kOutOfTurn,
              {"dense/W", "after its Push"});
}

void MisuseEndedBatch(Batch& ended, const std::string& what_is_open, Checks& check) {
  const std::string batch = absl::StrCat("after batch ", ended.index(), " ended");
  check.Error(ended.Push(kTable), kOutOfTurn, {"embed/E", batch, what_is_open});
  check.Error(ended.SetGradient(kWeights, Floats(6, 99)), kOutOfTurn, {"dense/W", batch});
  check.Error(ended.End({}), kOutOfTurn, {batch, what_is_open});
  check.That(ended.Gradient(kWeights).size() == 0);
}

void MisusePause(Worker& worker, Pause& pause, Checks& check) {
  Floats five(5, 99);
  check.Error(pause.Read(kWeights, 2, five), kBadInput,
              {"dense/W", "5 values", "offset 2", "has 6"});
  check.Error(pause.Read(kTable, -1, five), kBadInput, {"embed/E", "offset -1"});
  check.Error(pause.Read(kUnknown, 0, five), kBadInput, {"Param 7"});
  check.Error(pause.Read(kWeights, 0, five, Weights::kAveraged), kBadInput,
              {"dense/W", "WithAverages"});
  check.Error(pause.ReadRows(kTable, Rows{1}, five), kBadInput, {"embed/E", "given 5", "needs 2"});
  check.Error(pause.ReadRows(kTable, Rows{10'001}, std::span(five).first(2)), kBadInput,
              {"embed/E", "row 10001", "10000 rows"});
  check.That(AllAre(five, 99));
  // Rank 0's values fit, but it is not the root.
  check.Error(pause.Set(kWeights, worker.rank() == 0 ? Floats(6, 99) : five, 1), kBadInput,
              {"dense/W", "given 5", "needs 6"});
  check.Error(pause.Set(worker.rank() == 0 ? kWeights : kFrozen, Floats(6, 99)), kBadInput,
              {"dense/W", "old/W"});
  check.Error(pause.Set(kWeights, Floats(6, std::nanf(""))), kBadInput, {"dense/W", "NaN"});
  check.Error(worker.BeginBatch(), kOutOfTurn, {"pause is open"});
  check.That(pause.Pull(kTable).size() == 0);
  check.Error(pause.End(), kBadInput, {"embed/E", "sparse"});
}

std::string TrainWithMisuse(bool misuse) {
  std::string sha256;
  const auto loop = [&](Worker& worker, Checks& check) {
    std::optional<Batch> ended;
    while (!worker.done()) {
      while (const std::optional<int64_t> index = worker.next_batch()) {
        if (misuse) MisuseBetweenTasks(worker, check);
        const Rows rows{static_cast<uint32_t>(*index), 9000};
        ASSIGN_OR_RETURN(Batch batch, worker.BeginBatch(RowNames().Add(kTable, rows)));
        for (const Param param : {kWeights, kTable}) {
          const TensorView<const float> values = batch.Pull(param);
          for (int64_t i = 0; i < values.size(); ++i) batch.Gradient(param)[i] = values[i] - 1;
        }
        if (misuse) MisuseOpenBatch(worker, batch, check);
        if (misuse && ended)
          MisuseEndedBatch(*ended, absl::StrCat("open batch is ", *index), check);
        RETURN_IF_ERROR(batch.End({}));
        if (misuse) MisuseEndedBatch(batch, "no batch is open", check);
        ended = batch;
      }
      if (misuse) check.Error(worker.BeginBatch(), kOutOfTurn, {"a pause comes next"});
      ASSIGN_OR_RETURN(Pause pause, worker.BeginPause());
      if (misuse) MisusePause(worker, pause, check);
      if (worker.rank() == 0) {
        ASSIGN_OR_RETURN(sha256, pause.ParamsSha256());
      }
      RETURN_IF_ERROR(pause.End());
      if (!misuse) continue;
      pause.Stop();
      check.Error(pause.Set(kWeights, Floats(6, 99)), kOutOfTurn, {"dense/W", "after its pause"});
      check.Error(pause.End(), kOutOfTurn, {"after its pause"});
    }
    check.That(worker.job_stats().gradients_used == 12);
    return absl::OkStatus();
  };
  RunChecked(2, {.batches = 12, .pause_every = 4}, loop, ThreeKinds(), Adam({.learn_rate = 0.1}));
  return sha256;
}

TEST_CASE("Bad input is named with its key and both values, and leaves the job unchanged") {
  const std::string undisturbed = TrainWithMisuse(false);
  REQUIRE(undisturbed.size() == 64);
  CHECK(TrainWithMisuse(true) == undisturbed);
}

}  // namespace
}  // namespace peertrain::test
