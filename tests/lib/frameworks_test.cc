// What the library has for frameworks that own the loop, the scheduler and the memory.

#include <cmath>
#include <future>
#include <set>

#include "lib/one_tensor.h"
#include "support/scratch_dir.h"

namespace peertrain::test {
namespace {

constexpr Param kOther{1};

Model TwoTensors() {
  Model model = OneTensor();
  model.Add({"other", "W"}, {100, 100}, Constant(0));
  return model;
}

void FillGradient(Batch& batch, Param param, float value) {
  for (float& g : batch.Gradient(param)) g = value;
}

TEST_CASE("An update follows the tunings of its first batch that has any weight") {
  RunChecked(
      GENERATE(1, 3), {.batches = 6, .batches_per_update = 3},
      [](Worker& worker, Checks& check) {
        RETURN_IF_ERROR(worker.Run([](Batch& batch) {
          FillGradient(batch, kWeights, 1);
          FillGradient(batch, kOther, 1);
          return BatchResult{.weight = batch.index() == 3 ? 0.0 : 1.0,
                             .tunings = {{}, {.learn_rate = 1 << batch.index()}}};
        }));
        check.That(worker.Pull(kWeights)[9999] == -2);
        check.That(worker.Pull(kOther)[9999] == -(1 + 16));
        return absl::OkStatus();
      },
      TwoTensors(), Sgd({.learn_rate = 1}).WithGroup({kOther}, Sgd({})));
}

TEST_CASE("A tuning that cannot be is refused, and the batch stays open") {
  RunChecked(1, {}, [](Worker& worker, Checks& check) {
    constexpr auto kBad = absl::StatusCode::kInvalidArgument;
    ASSIGN_OR_RETURN(Batch batch, worker.BeginBatch());
    check.Error(batch.End({.tunings = {{.learn_rate = std::nan("")}}}), kBad, {"learn_rate"});
    check.Error(batch.End({.tunings = {{.momentum = 0.9}}}), kBad, {"momentum", "began without"});
    check.Error(batch.End({.tunings = {{}, {}}}), kBad, {"2 tunings"});
    RETURN_IF_ERROR(batch.End({}));
    return worker.Finish();
  });
}

// Only batches 5 and 998 use the other tensor.
absl::StatusOr<BatchResult> SeldomUseOther(Batch& batch) {
  if (batch.index() == 5 || batch.index() == 998) FillGradient(batch, kOther, 1);
  return Descend(batch);
}

Optimizer SkippingAdam() { return Adam({.learn_rate = 1}).WithUnusedSkipped(); }

TEST_CASE("An unused parameter stands still, and Adam counts only its own steps") {
  RunChecked(
      GENERATE(1, 2), {.batches = 20, .batches_per_update = 2},
      [](Worker& worker, Checks& check) {
        RETURN_IF_ERROR(worker.Run(SeldomUseOther));
        // Adam's first step is as long as its rate.
        check.That(std::abs(worker.Pull(kOther)[9999] + 1) < 1e-5);
        check.That(std::abs(worker.Pull(kWeights)[0] + 10) < 1e-3);
        return absl::OkStatus();
      },
      TwoTensors(), SkippingAdam());
}

TEST_CASE("The steps that a parameter has missed are in the checkpoint") {
  const ScratchDir dir;
  JobOptions options{.batches = 1000, .placement = Placement{}};
  options.recovery = {.checkpoint_folder = dir / "", .checkpoint_every = std::chrono::seconds(0)};
  Worker first = Unwrap(Worker::Join(TwoTensors(), SkippingAdam(), options));
  const absl::Status cut = first.Run([&](Batch& batch) -> absl::StatusOr<BatchResult> {
    const std::set<std::string> files = dir.List();
    if (batch.index() > 10 && files.lower_bound("peertrain-00000004.ckpt") != files.end()) {
      return absl::CancelledError("enough");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    return SeldomUseOther(batch);
  });
  REQUIRE(absl::IsCancelled(cut));
  first.ReleaseCheckpointFolder();

  options.recovery = {.checkpoint_folder = dir / "", .start = Recovery::Start::kResume};
  Worker resumed = Unwrap(Worker::Join(TwoTensors(), SkippingAdam(), options));
  CHECK(resumed.next_batch() > 0);
  REQUIRE_OK(resumed.Run(SeldomUseOther));
  CHECK(std::abs(resumed.Pull(kOther)[0] + 2) < 1e-4);
}

TEST_CASE("Statistics take the mean change, and no clip counts or scales them") {
  const Optimizer plain = Sgd({.learn_rate = 1}).WithStatistics({kOther});
  RunChecked(
      2, {.batches = 2},
      [](Worker& worker, Checks& check) {
        RETURN_IF_ERROR(worker.Run([](Batch& batch) {
          FillGradient(batch, kOther, batch.index() == 0 ? -1000 : -3000);
          return Descend(batch);
        }));
        check.That(worker.Pull(kOther)[0] == 2000);
        check.That(worker.Pull(kWeights)[0] == -0.5F);
        return absl::OkStatus();
      },
      TwoTensors(), GENERATE(true, false) ? plain.WithMeanClip(50) : plain.WithBatchClip(50));
}

absl::Status DescendUpTo(Worker& worker, int64_t end) {
  while (worker.next_batch() < end) RETURN_IF_ERROR(DescendFor(worker, 1));
  return absl::OkStatus();
}

TEST_CASE("An unlimited job pauses where its workers ask") {
  const JobOptions options{.batches = kUnlimitedBatches,
                           .batches_per_update = 3,
                           .mode = GENERATE(Mode::kSync, Mode::kStale)};
  RunChecked(GENERATE(1, 2, 3), options, [](Worker& worker, Checks& check) {
    for (const int updates : {0, 2, 2, 5}) {
      RETURN_IF_ERROR(DescendUpTo(worker, int64_t{3} * updates));
      ASSIGN_OR_RETURN(Pause pause, worker.BeginPause());
      check.That(pause.version() == updates && !pause.last());
      check.That(std::abs(pause.Pull(kWeights)[9999] + static_cast<float>(updates)) < 1e-5);
      RETURN_IF_ERROR(pause.End());
    }
    return worker.Finish();
  });
}

TEST_CASE("It cannot go on from such a pause within an update, or make one with idle workers") {
  JobOptions options{.batches = kUnlimitedBatches, .batches_per_update = 2};
  RunChecked(1, options, [](Worker& worker, Checks& check) {
    RETURN_IF_ERROR(DescendUpTo(worker, 3));
    ASSIGN_OR_RETURN(Pause pause, worker.BeginPause());
    check.Error(pause.End(), absl::StatusCode::kAborted, {"without batch 3"});
    return absl::OkStatus();
  });
  RunChecked(3, options, [](Worker& worker, Checks& check) {
    check.Error(worker.BeginPause(), kOutOfTurn, {"3 workers", "only 2"});
    return worker.Barrier();
  });
}

TEST_CASE("An error from while_waiting ends the wait, and the job") {
  std::promise<void> has_given_up;
  const auto statuses = RunWorkers(2, {}, [&](JobOptions options) {
    std::optional<int> calls_left;
    options.while_waiting = [&] {
      return calls_left && --*calls_left < 0 ? absl::UnknownError("enough") : absl::OkStatus();
    };
    ASSIGN_OR_RETURN(Worker worker, Worker::Join(OneTensor(), Sgd({}), options));
    if (worker.rank() == 1) {
      has_given_up.get_future().wait();
      return worker.Barrier();
    }
    calls_left = 3;
    absl::Status status = worker.Barrier();
    has_given_up.set_value();
    return status;
  });
  CHECK(statuses[0] == absl::UnknownError("enough"));
  CheckError(statuses[1], absl::StatusCode::kAborted, "enough");
}

TEST_CASE("A retained view outlives its Worker") {
  TensorView<const float> view;
  std::shared_ptr<const void> memory;
  {
    Worker worker =
        Unwrap(Worker::Join(OneTensor(), Sgd({.learn_rate = 1}), {.placement = Placement{}}));
    REQUIRE_OK(DescendFor(worker, 3));
    view = Unwrap(worker.BeginBatch()).Pull(kWeights);
    memory = worker.Retain(&view[5000]);
    const float elsewhere = 0;
    CHECK(worker.Retain(&elsewhere) == nullptr);
  }
  REQUIRE(memory != nullptr);
  CHECK(view[9999] == -3);
}

}  // namespace
}  // namespace peertrain::test
