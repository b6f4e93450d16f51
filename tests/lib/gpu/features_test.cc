// The same small jobs on the CPU and on GPUs, for each mode, wire format and kind of optimizer.

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include "base/status.h"
#include "lib/gpu/gpu_toy.h"
#include "lib/gpu/toy_optimizer.h"
#include "lib/threaded_job.h"

namespace peertrain::test {
namespace {

using Floats = std::vector<float>;

// Where a worker keeps its values and gradients.
enum class Buffers { kPageable, kPinned, kDevice };

// Just large enough that two owners share the table and the matrix.
ToyJob SmallJob(ParamOptions table = {.row_transport = true}, ParamOptions sometimes = {}) {
  ToyJob job(/*scale=*/40, table, sometimes);
  job.poisoned = {5};
  return job;
}

struct Recipe {
  ToyJob job = SmallJob();
  Optimizer optimizer = Sgd({.learn_rate = 0.1, .momentum = 0.5});
  JobOptions options;
  int workers = 2;
  // Gradients then ignore the values, so it does not matter which version a batch happens to get.
  bool blind = false;
  Weights weights = Weights::kLatest;
  Buffers buffers = Buffers::kPageable;
  bool own_stream = false;
};

// A user's code, which never touches the library's views. The host computes the gradients.
class User {
 public:
  User(const Recipe& recipe, WorkerDevice device)
      : recipe_(recipe),
        device_(std::move(device)),
        buffers_(device_.is_gpu() ? recipe.buffers : Buffers::kPageable) {}

  absl::StatusOr<BatchResult> Compute(Batch& batch) {
    const int64_t index = batch.index();
    for (int tensor = ToyJob::kTensors - 1; tensor >= 0; --tensor) {
      const int64_t size = batch.Pull({tensor}).size();
      if (size == 0 || !recipe_.job.Uses(index, tensor)) continue;
      ASSIGN_OR_RETURN(const std::span<float> own, Allocate(size));
      Floats values(size);
      if (!recipe_.blind) {
        RETURN_IF_ERROR(batch.PullInto({tensor}, own));
        RETURN_IF_ERROR(Copy(own, values));
      }
      Floats half(size);
      recipe_.job.AddGradient(index, tensor, values.data(), half.data());
      for (float& value : half) value /= 2;
      RETURN_IF_ERROR(Copy(half, own));
      RETURN_IF_ERROR(batch.SetGradient({tensor}, own));
      RETURN_IF_ERROR(batch.AddGradient({tensor}, own));
      // The library is done with the buffer, at least in the order of the stream.
      RETURN_IF_ERROR(Copy(Floats(size, 1e9f), own));
      RETURN_IF_ERROR(batch.Push({tensor}));
    }
    return BatchResult{.loss = recipe_.job.Loss(index), .weight = recipe_.job.Weight(index)};
  }

 private:
  // One buffer serves all tensors.
  absl::StatusOr<std::span<float>> Allocate(int64_t size) {
    const int64_t most = recipe_.job.model.params()[ToyJob::kMatrix].size();
    if (memory_ == nullptr && buffers_ == Buffers::kPageable) {
      memory_ = std::make_shared<float[]>(most);
    } else if (memory_ == nullptr) {
      const bool pinned = buffers_ == Buffers::kPinned;
      void* memory = nullptr;
      RETURN_IF_ERROR(StatusOfCuda(pinned ? cudaMallocHost(&memory, most * sizeof(float))
                                          : cudaMalloc(&memory, most * sizeof(float))));
      memory_.reset(memory, pinned ? cudaFreeHost : cudaFree);
    }
    return std::span(static_cast<float*>(memory_.get()), size);
  }

  // The other side of a copy with a device buffer is pageable, so CUDA is done with it on return.
  absl::Status Copy(std::span<const float> from, std::span<float> to) const {
    if (buffers_ == Buffers::kDevice) {
      return StatusOfCuda(cudaMemcpyAsync(to.data(), from.data(), from.size_bytes(),
                                          cudaMemcpyDefault, device_.stream()));
    }
    std::copy(from.begin(), from.end(), to.begin());
    return absl::OkStatus();
  }

  const Recipe& recipe_;
  WorkerDevice device_;
  Buffers buffers_;
  std::shared_ptr<void> memory_;
};

using OwnedStream = std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)>;

// Nothing orders it with any other stream. Null if it cannot be made.
OwnedStream MakeStream() {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return {stream, cudaStreamDestroy};
}

absl::Status ReadAll(Pause& pause, Weights weights, Floats& all) {
  for (int tensor = 0; tensor < ToyJob::kTensors; ++tensor) {
    const int64_t size = pause.model().params()[tensor].size();
    all.resize(all.size() + size);
    RETURN_IF_ERROR(pause.Read({tensor}, 0, std::span(all).last(size), weights));
  }
  return absl::OkStatus();
}

absl::Status RunWorker(const Recipe& recipe, bool on_gpu, const JobOptions& given, Floats& result) {
  OwnedStream stream(nullptr, cudaStreamDestroy);
  JobOptions options = given;
  if (on_gpu) RETURN_IF_ERROR(BindGpu(options));
  if (on_gpu && recipe.own_stream) {
    stream = MakeStream();
    ASSIGN_OR_RETURN(options.device, options.device.WithStream(stream.get()));
  }
  User user(recipe, options.device);
  ASSIGN_OR_RETURN(Worker worker, Worker::Join(recipe.job.model, recipe.optimizer, options));
  Callbacks callbacks{.compute = [&](Batch& batch) { return user.Compute(batch); },
                      .pause =
                          [&](Pause& pause) {
                            return worker.rank() == 0 ? ReadAll(pause, recipe.weights, result)
                                                      : absl::OkStatus();
                          }};
  const ParamOptions& table = recipe.job.model.params()[ToyJob::kTable].options;
  if (table.sparse || table.row_transport) {
    callbacks.name_rows = [&](int64_t batch) {
      return RowNames().Add({ToyJob::kTable}, recipe.job.Rows(batch));
    };
  }
  return worker.Run(callbacks);
}

// All parameters after eight batches.
Floats Cook(const Recipe& recipe, bool on_gpu) {
  JobOptions options = recipe.options;
  options.batches = 8;
  Floats result;
  const auto statuses = RunWorkers(recipe.workers, options, [&](const JobOptions& own) {
    return RunWorker(recipe, on_gpu, own, result);
  });
  for (const absl::Status& status : statuses) REQUIRE_OK(status);
  return result;
}

double LargestDifference(const Floats& a, const Floats& b) {
  REQUIRE(a.size() == b.size());
  double largest = 0;
  for (size_t i = 0; i < a.size() && !std::isnan(largest); ++i) {
    if (const double difference = std::abs(a[i] - b[i]); !(difference <= largest))
      largest = difference;
  }
  return largest;
}

// Returns the GPUs' parameters.
Floats CheckAgainstCpu(const Recipe& recipe, double tolerance = 1e-5) {
  Floats initial;
  for (const ParamSpec& param : recipe.job.model.params()) {
    initial.resize(initial.size() + param.size());
    param.Initialize(recipe.options.seed, 0, std::span(initial).last(param.size()));
  }
  Floats on_gpu = Cook(recipe, true);
  CHECK(LargestDifference(on_gpu, Cook(recipe, false)) <= tolerance);
  CHECK(LargestDifference(on_gpu, initial) > 10 * tolerance);
  return on_gpu;
}

TEST_CASE("Stale and async jobs train on GPUs as on the CPU") {
  if (!HasGpu()) return;
  // Under plain SGD, updates of one batch each add up to the same in any order.
  Recipe recipe{.optimizer = Sgd({.learn_rate = 0.1}),
                .options = {.batches_per_update = 1,
                            .mode = GENERATE(Mode::kStale, Mode::kAsync),
                            .staleness = 8},
                .blind = true};
  CheckAgainstCpu(recipe);
  recipe.workers = 1;
  recipe.blind = false;
  CheckAgainstCpu(recipe);
}

TEST_CASE("A local job trains on GPUs as on the CPU") {
  if (!HasGpu()) return;
  CheckAgainstCpu({.options = {.mode = Mode::kLocal,
                               .local_steps = 2,
                               .outer_optimizer =
                                   Sgd({.learn_rate = 0.7, .momentum = 0.5, .nesterov = true})}});
}

// Where the two devices' last bits differ, a value can be rounded to the neighbouring level.
TEST_CASE("bf16 gives one GPU and two the same bits, and trains as on the CPU") {
  if (!HasGpu()) return;
  Recipe recipe{.options = {.batches_per_update = 2, .wire = Wire::kBf16}};
  const Floats on_two = CheckAgainstCpu(recipe, 5e-3);
  recipe.workers = 1;
  CHECK(LargestDifference(Cook(recipe, true), on_two) == 0);
  recipe.options.wire = Wire::kFp32;
  CHECK(LargestDifference(Cook(recipe, false), on_two) > 1e-4);
}

TEST_CASE("int8 trains on GPUs as on the CPU") {
  if (!HasGpu()) return;
  CheckAgainstCpu({.options = {.wire = Wire::kInt8}}, 5e-3);
}

TEST_CASE("A sparse table and a clipped mean give one GPU and two the same bits") {
  if (!HasGpu()) return;
  Recipe recipe{
      .job = SmallJob({.sparse = true}, {.frozen = true}),
      .optimizer = Adam({.learn_rate = 0.1, .epsilon = 1e-3})
                       .WithGroup({{ToyJob::kTable}},
                                  Adagrad({.learn_rate = 0.1, .epsilon = 1e-3, .l2 = 0.01}))
                       .WithMeanClip(20),
      .options = {.batches_per_update = 3}};
  const Floats on_two = CheckAgainstCpu(recipe);
  recipe.workers = 1;
  CHECK(LargestDifference(Cook(recipe, true), on_two) == 0);
}

TEST_CASE("Averages are read from GPUs as from the CPU") {
  if (!HasGpu()) return;
  Recipe recipe{.optimizer = Sgd({.learn_rate = 0.1}).WithAverages(),
                .weights = Weights::kAveraged};
  const Floats averaged = CheckAgainstCpu(recipe);
  recipe.weights = Weights::kLatest;
  CHECK(LargestDifference(Cook(recipe, false), averaged) > 0.01);
}

TEST_CASE("A custom optimizer launches its own kernel, for dense and sparse parameters") {
  if (!HasGpu()) return;
  CheckAgainstCpu({.job = SmallJob({.sparse = true}), .optimizer = Custom(MakeToyOptimizer())});
}

TEST_CASE("Users' buffers may be pinned or the device's, and their stream their own") {
  if (!HasGpu()) return;
  const auto [buffers, own_stream] =
      GENERATE(std::pair(Buffers::kPinned, false), std::pair(Buffers::kDevice, true));
  CheckAgainstCpu({.buffers = buffers, .own_stream = own_stream});
}

TEST_CASE("A borrowed stream gets a cuBLAS handle, and outlasts its device") {
  if (!HasGpu()) return;
  const WorkerDevice bound = Unwrap(WorkerDevice::Bind({}, Runs::kOnGpu));
  const OwnedStream stream = MakeStream();
  for (cudaStream_t borrowed : {stream.get(), cudaStream_t{}}) {
    const WorkerDevice device = Unwrap(bound.WithStream(borrowed));
    CHECK(device.name() == bound.name());
    CHECK(device.stream() == borrowed);
    cudaStream_t of_cublas = bound.stream();
    REQUIRE(cublasGetStream(device.cublas(), &of_cublas) == CUBLAS_STATUS_SUCCESS);
    CHECK(of_cublas == borrowed);
    REQUIRE(cublasGetStream(bound.cublas(), &of_cublas) == CUBLAS_STATUS_SUCCESS);
    CHECK(of_cublas == bound.stream());
  }
  CHECK(cudaStreamSynchronize(stream.get()) == cudaSuccess);
  CheckBadInput(WorkerDevice().WithStream(stream.get()), "this device is the CPU");
}

}  // namespace
}  // namespace peertrain::test
