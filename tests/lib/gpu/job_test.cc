// Kernels and whole jobs on GPUs.

#include <cuda_runtime_api.h>

#include <atomic>
#include <future>
#include <numeric>

#include "base/status.h"
#include "lib/gpu/gpu_toy.h"
#include "lib/threaded_job.h"
#include "support/scratch_dir.h"

namespace peertrain::test {
namespace {

TEST_CASE("A GPU's kernels match plain arithmetic") {
  if (!HasGpu()) return;
  REQUIRE_OK(Unwrap(WorkerDevice::Bind({}, Runs::kOnGpu)).CheckKernels());
}

TEST_CASE("Updates on GPUs match a serial reference") {
  if (!HasGpu()) return;
  const auto [workers, row_transport, settings] =
      GENERATE(std::tuple(1, true, Settings{.clip_norm = 50, .weight_decay = 0.3}),
               std::tuple(2, false, Settings{.adam = false, .clip_norm = 50, .l2 = 0.2}),
               std::tuple(3, true, Settings{.l2 = 0.2, .quorum = 3}));
  const ToyJob job = workers == 2 ? GpuJob(row_transport) : QuickGpuJob(row_transport);
  CheckAgainstSerialReference(Train(job, settings, workers, OnGpu)[0], job, settings);
}

TEST_CASE("Any number of GPUs gives the same bits, however early the owners sum") {
  if (!HasGpu()) return;
  const ToyJob job = QuickGpuJob(/*row_transport=*/GENERATE(true, false));
  Settings settings{.clip_norm = 50, .weight_decay = 0.3, .quorum = GENERATE(2, 7)};
  const Trained alone = Train(job, settings, 1, OnGpu)[0];
  REQUIRE(alone.sha256.size() == 64);
  for (const auto& [workers, credit] : {std::pair(2, 0), {3, 0}, {3, 1}}) {
    settings.credit = credit;
    for (const Trained& trained : Train(job, settings, workers, OnGpu)) {
      CAPTURE(workers, settings.quorum, settings.credit);
      CHECK(trained.sha256 == alone.sha256);
    }
  }
}

TEST_CASE("A checkpoint of GPUs resumes on another number of them, with the same bits") {
  if (!HasGpu()) return;
  const ToyJob job = QuickGpuJob();
  const Settings settings{.weight_decay = 0.3, .average_decay = 0.9};
  const ScratchDir folder;
  std::atomic<int> restarts = 0;
  const auto resuming = [&](const ToyJob& toy, JobOptions& options) {
    options.recovery = {.restore =
                            [&](const Restart& restart) {
                              restarts += restart.batches > 0;
                              return absl::OkStatus();
                            },
                        .checkpoint_folder = folder / "saved",
                        .start = Recovery::Start::kResume,
                        .checkpoint_every = std::chrono::milliseconds(0)};
    absl::StatusOr<Callbacks> callbacks = OnGpu(toy, options);
    if (!callbacks.ok()) return callbacks;
    // Or the job could end before its first checkpoint is on the disk.
    callbacks->compute = [compute = callbacks->compute](Batch& batch) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      return compute(batch);
    };
    return callbacks;
  };
  const Trained whole = Train(job, settings, 2, resuming)[0];
  CHECK(Train(job, settings, 3, resuming)[0].sha256 == whole.sha256);
  CHECK(restarts == 3);
}

TEST_CASE("A gradient from the host is added in parts when it is larger than the staging buffer") {
  if (!HasGpu()) return;
  std::vector<float> gradient(270'000);
  std::iota(gradient.begin(), gradient.end(), 0.0f);
  Model model;
  const Param weights = model.Add({"dense", "W"}, {std::ssize(gradient)}, Constant(0));
  JobOptions options{.batches = 1, .placement = Placement{}};
  REQUIRE_OK(BindGpu(options));
  Worker worker = Unwrap(Worker::Join(model, Sgd({.learn_rate = 1}), options));
  Batch batch = Unwrap(worker.BeginBatch());
  REQUIRE_OK(batch.AddGradient(weights, gradient));
  REQUIRE_OK(batch.End({}));
  REQUIRE_OK(worker.Finish());
  const TensorView<const float> values = worker.Pull(weights);
  CHECK(std::equal(values.begin(), values.end(), gradient.begin(), gradient.end(),
                   [](float w, float g) { return w == -g; }));
}

TEST_CASE("A job of a CPU and a GPU is refused") {
  if (!HasGpu()) return;
  const auto mixed = [](const ToyJob& job, JobOptions& options) {
    return options.placement->rank == 0 ? OnGpu(job, options) : OnCpu(job, options);
  };
  for (const Trained& trained : TryToTrain(ToyJob(), {}, 2, mixed)) {
    CheckBadInput(trained.status, "arithmetic");
    CheckBadInput(trained.status, "cuBLAS");
  }
}

TEST_CASE("What cannot fit on the GPU is refused at the join, and the GPU stays usable") {
  if (!HasGpu()) return;
  JobOptions options{.batches = 1, .placement = Placement{}};
  REQUIRE_OK(BindGpu(options));
  Model huge;
  huge.Add({"dense", "W"}, {100'000, 250'000}, Constant(0));
  // Values, gradient and Adam's two moments, of 100 GB each.
  const auto refused = Worker::Join(huge, Adam({}), options);
  CheckBadInput(refused, "need 400");
  CheckBadInput(refused, " bytes on " + options.device.name() + ", which has ");

  const ToyJob small(/*scale=*/1, /*row_transport=*/false);
  Worker worker = Unwrap(Worker::Join(small.model, Adam({}), options));
  CHECK(worker.workers()[0].device == options.device.name());
  CHECK(worker.device().stream() == options.device.stream());
  REQUIRE_OK(worker.Run([](Batch&) { return BatchResult{}; }));
}

TEST_CASE("A worker serves its peers without spoiling a graph that it is capturing") {
  if (!HasGpu()) return;
  Model model;
  const Param weights = model.Add({"dense", "W"}, {300, 300}, Constant(0));
  // Rank 1 joins in only once rank 0 is capturing, and its batch needs rank 0's values.
  std::promise<void> capturing;
  std::promise<void> served;
  const auto statuses = RunWorkers(2, {.batches = 2}, [&](JobOptions options) {
    RETURN_IF_ERROR(BindGpu(options));
    ASSIGN_OR_RETURN(Worker worker, Worker::Join(model, Sgd({}), options));
    if (worker.rank() == 1) {
      capturing.get_future().wait_for(std::chrono::seconds(60));
      return worker.Run([&](Batch&) {
        served.set_value();
        return BatchResult{};
      });
    }
    return worker.Run([&](Batch& batch) -> absl::StatusOr<BatchResult> {
      cudaStream_t stream = worker.device().stream();
      cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
      cudaMemsetAsync(batch.Gradient(weights).data(), 0, sizeof(float), stream);
      capturing.set_value();
      served.get_future().wait_for(std::chrono::seconds(60));
      cudaGraph_t graph = nullptr;
      if (const cudaError_t status = cudaStreamEndCapture(stream, &graph); status != cudaSuccess) {
        return absl::InternalError(cudaGetErrorString(status));
      }
      cudaGraphDestroy(graph);
      return BatchResult{};
    });
  });
  for (const absl::Status& status : statuses) REQUIRE_OK(status);
}

}  // namespace
}  // namespace peertrain::test
