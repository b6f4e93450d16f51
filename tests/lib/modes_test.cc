// What each mode, kind of table and wire format computes.
#include <algorithm>
#include <barrier>
#include <cmath>

#include <set>

#include "lib/one_tensor.h"
#include "lib/toy_training.h"

namespace peertrain::test {
namespace {

// Large enough for the table and the matrix to have three owners each.
ToyJob JobWith(ParamOptions table, ParamOptions head = {}) {
  ToyJob job = AwkwardJob(80);
  job.model = ToyJob(80, table, head).model;
  return job;
}

const ParamOptions kByRows{.row_transport = true}, kSparse{.sparse = true},
    kFrozenOption{.frozen = true};

std::string TrainAsReferenceDoes(const ToyJob& job, const Settings& settings, int workers = 3) {
  const std::vector<Trained> results = Train(job, settings, workers);
  CheckAgainstSerialReference(results[0], job, settings);
  for (const Trained& trained : results) CHECK(trained.sha256 == results[0].sha256);
  return results[0].sha256;
}

TEST_CASE("A loop of one's own gives the bits that Run does") {
  const ToyJob job = JobWith(GENERATE(kByRows, kSparse));
  CHECK(Train(job, {.own_loop = true}, 3)[2].sha256 == Train(job, {}, 1)[0].sha256);
}

TEST_CASE("An iterator job weighs uneven batches, and finishes with uneven data or none") {
  const std::vector<int> shares =
      GENERATE(std::vector{9, 2, 5}, std::vector{0, 7, 0}, std::vector{0, 0, 0});
  TrainAsReferenceDoes(JobWith(shares[0] > 0 ? kSparse : kByRows),
                       {.adam = false, .shares = shares});
}

TEST_CASE("Each kind of clipping follows the reference, and they combine") {
  const ToyJob job = JobWith(kSparse);
  std::set<std::string> results;
  for (const Settings& settings :
       {Settings{.adam = false}, Settings{.adam = false, .clip_norm = 200},
        Settings{.adam = false, .batch_clip = 200}, Settings{.adam = false, .mean_clip = 200},
        Settings{.adam = false, .clip_norm = 200, .batch_clip = 210, .mean_clip = 202}}) {
    results.insert(TrainAsReferenceDoes(job, settings));
  }
  CHECK(results.size() == 5);
}

TEST_CASE("Groups, averages and an optimizer of one's own follow the reference") {
  const bool custom = GENERATE(false, true);
  TrainAsReferenceDoes(JobWith(kByRows, kFrozenOption), {.clip_norm = 50,
                                                         .weight_decay = 0.3,
                                                         .average_decay = 0.3,
                                                         .groups = true,
                                                         .custom = custom});
  TrainAsReferenceDoes(JobWith(kSparse),
                       {.quorum = 7, .credit = 1, .groups = true, .custom = custom});
}

TEST_CASE("Weight decay moves neither a sparse table's other rows nor what is frozen") {
  const bool frozen_table = GENERATE(false, true);
  const ToyJob job = JobWith({.sparse = true, .frozen = frozen_table}, kFrozenOption);
  const Settings settings{.l2 = 0.1, .weight_decay = 0.3};
  const Trained trained = Train(job, settings, 3)[1];
  CheckAgainstSerialReference(trained, job, settings);

  const auto initial = [&](int tensor) {
    std::vector<float> values(job.model.params()[tensor].size());
    job.model.params()[tensor].Initialize(kToySeed, 0, values);
    return values;
  };
  CHECK((trained.tensors[ToyJob::kSometimes] == initial(ToyJob::kSometimes)));
  std::set<int64_t> named, moved;
  for (int batch = 0; batch < kToyBatches && !frozen_table; ++batch) {
    if (job.poisoned.contains(batch) || job.Weight(batch) == 0) continue;
    for (const uint32_t row : job.Rows(batch)) named.insert(row);
  }
  const std::vector<float> table = initial(ToyJob::kTable);
  const ParamSpec& spec = job.model.params()[ToyJob::kTable];
  for (int64_t i = 0; i < spec.size(); ++i) {
    if (trained.tensors[ToyJob::kTable][i] != table[i]) moved.insert(i / spec.cols());
  }
  CHECK(std::ssize(named) < spec.rows());
  CHECK(moved.empty() == frozen_table);
  CHECK(std::includes(named.begin(), named.end(), moved.begin(), moved.end()));
}

TEST_CASE(
    "With a sparse table, mean clipping and bf16, any number of workers gives the same bits") {
  const ToyJob job = JobWith(kSparse);
  Settings settings{.adam = false, .mean_clip = 150, .wire = GENERATE(Wire::kFp32, Wire::kBf16)};
  const Trained alone = Train(job, settings, 1)[0];
  for (const int workers : {2, 5}) {
    const Trained trained = Train(job, settings, workers).back();
    CHECK(trained.sha256 == alone.sha256);
    CHECK((trained.tensors == alone.tensors));
  }
  settings.mode = Mode::kStale;
  settings.staleness = 0;
  CHECK(Train(job, settings, 3)[0].sha256 == alone.sha256);
}

TEST_CASE("local follows the reference") {
  const ToyJob job = JobWith(kByRows, kFrozenOption);
  Settings settings{.adam = false,
                    .weight_decay = 0.3,
                    .batch_clip = 200,
                    .average_decay = 0.3,
                    .groups = true,
                    .mode = Mode::kLocal,
                    .local_steps = 2};
  SECTION("with the mean of the copies") { TrainAsReferenceDoes(job, settings); }
  SECTION("with an outer optimizer") {
    settings.outer_momentum = 0.8;
    TrainAsReferenceDoes(job, settings);
  }
  SECTION("with uneven data") {
    settings.shares = {9, 0, 4};
    TrainAsReferenceDoes(job, settings);
  }
}

TEST_CASE("In stale and async, workers end with the same values and account for every batch") {
  const Mode mode = GENERATE(Mode::kStale, Mode::kAsync);
  const std::vector<Trained> results =
      Train(JobWith(kSparse), {.quorum = 2, .mode = mode, .wire = Wire::kInt8}, 3);
  for (const Trained& trained : results) {
    CHECK(trained.sha256 == results[0].sha256);
    CHECK(trained.stats.gradients_used == results[0].stats.gradients_used);
    CHECK(trained.stats.gradients_used + trained.stats.gradients_dropped == kToyBatches - 2);
    CHECK(trained.stats.gradients_nonfinite == 2);
  }
}

TEST_CASE("async counts what it drops, and warns once when it uses under half") {
  // All begin a batch on the same version, so with no staleness only the first to end it counts.
  const int workers = GENERATE(2, 3);
  std::vector<std::vector<std::string>> warnings(workers);
  std::vector<JobStats> stats(workers);
  std::vector<float> values(workers);
  std::barrier all_have_begun(workers);
  const JobOptions options{.batches_per_update = 1, .mode = Mode::kAsync, .staleness = 0};
  const auto statuses = RunWorkers(workers, options, [&](JobOptions own) {
    const int rank = own.placement->rank;
    own.warn = [&](const std::string& warning) { warnings[rank].push_back(warning); };
    ASSIGN_OR_RETURN(Worker worker, Worker::Join(OneTensor({4}), Sgd({.learn_rate = 1}), own));
    for (int round = 0; round < 4; ++round) {
      ASSIGN_OR_RETURN(Batch batch, worker.BeginBatch());
      all_have_begun.arrive_and_wait();
      RETURN_IF_ERROR(batch.End(*Descend(batch)));
      ASSIGN_OR_RETURN(Pause pause, worker.BeginPause());
      RETURN_IF_ERROR(pause.End());
    }
    RETURN_IF_ERROR(worker.Finish());
    stats[rank] = worker.job_stats();
    values[rank] = worker.Pull(kWeights)[0];
    return absl::OkStatus();
  });
  for (int rank = 0; rank < workers; ++rank) {
    REQUIRE_OK(statuses[rank]);
    CHECK(values[rank] == -4);
    CHECK(stats[rank].gradients_used == 4);
    CHECK(stats[rank].gradients_dropped == 4 * (workers - 1));
    CHECK(stats[rank].share_used() == 1.0 / workers);
    REQUIRE(warnings[rank].size() == (workers == 3 && rank == 0 ? 1 : 0));
  }
  if (workers == 3) CHECK(absl::StrContains(warnings[0][0], "only 1 of 3 gradients"));
}

TEST_CASE("In every mode, a run of non-finite batches ends the job, also for who has no data") {
  const Mode mode = GENERATE(Mode::kSync, Mode::kStale, Mode::kAsync, Mode::kLocal);
  RunChecked(3, {.mode = mode, .max_nonfinite_run = 5}, [](Worker& worker, Checks& check) {
    for (int done = 0; worker.rank() == 1 && done < 10 && !worker.done(); ++done) {
      absl::StatusOr<Batch> batch = worker.BeginBatch();
      if (batch.ok()) RETURN_IF_ERROR(batch->End({.loss = std::nan("")}));
    }
    // It may hear of another's verdict before it reaches its own.
    const absl::Status status = worker.Finish();
    check.Error(status, absl::IsAborted(status) ? status.code() : absl::StatusCode::kOutOfRange,
                {"5 batches in a row"});
    return absl::OkStatus();
  });
}

TEST_CASE("int8 feeds its errors back, so what is applied follows what was pushed") {
  // Beside a 1, a byte cannot tell 0.001 from 0.
  constexpr int kBatches = 200;
  RunChecked(2, {.wire = Wire::kInt8}, [](Worker& worker, Checks& check) {
    for (int done = 0; done < kBatches; ++done) {
      ASSIGN_OR_RETURN(Batch batch, worker.BeginBatch());
      const TensorView<float> gradient = batch.Gradient(kWeights);
      for (int64_t i = 0; i < gradient.size(); ++i) gradient[i] = i % 16 == 0 ? 1 : 0.001f;
      RETURN_IF_ERROR(batch.End({}));
    }
    RETURN_IF_ERROR(worker.Finish());
    const TensorView<const float> values = worker.Pull(kWeights);
    double worst = 0;
    for (int64_t i = 0; i < values.size(); ++i) {
      worst = std::max(worst, std::abs(values[i] + kBatches * (i % 16 == 0 ? 1 : 0.001)));
    }
    // Half of one step of a byte, on the half of the mean that travelled.
    check.That(worst < 1.01 / 127 / 4, absl::StrCat(worst));
    return absl::OkStatus();
  });
}

TEST_CASE("A wire format sends the bytes that it promises") {
  // For each value that the peer owns and each that it pulls.
  const auto [wire, bytes] =
      GENERATE(std::pair(Wire::kFp32, 4 + 4.0), std::pair(Wire::kBf16, 2 + 2.0),
               std::pair(Wire::kInt8, 1 + 4.0 / 256 + 2));
  constexpr int kOwned = 8192, kBatches = 5;
  const auto loop = [bytes = bytes](Worker& worker, Checks& check) {
    RETURN_IF_ERROR(DescendFor(worker, kBatches));
    RETURN_IF_ERROR(worker.Finish());
    // The last pause pulls in fp32, and may follow a pull for a batch that never began.
    const double sent = static_cast<double>(worker.worker_stats().payload_bytes_sent) / kOwned;
    const double unused = sent - kBatches * bytes - 4;
    check.That(unused == 0 || unused == (bytes == 8 ? 4 : 2), absl::StrCat(sent));
    return absl::OkStatus();
  };
  RunChecked(2, {.wire = wire}, loop, OneTensor({2, kOwned}));
}

}  // namespace
}  // namespace peertrain::test
