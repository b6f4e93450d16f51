// What only the emulator can show: counts of calls, other orders of work, and failures.

#include <barrier>
#include <cstdio>
#include <filesystem>
#include <future>
#include <iostream>

#include "base/status.h"
#include "cuda_emulator/counts.h"
#include "lib/gpu/gpu_toy.h"
#include "lib/threaded_job.h"

namespace peertrain::test {
namespace {

using emulator::Counts;
using emulator::ReadCounts;

// Two tables and forty other tensors, one of several chunks.
Model ManyTensors() {
  Model model;
  model.Add({"embed", "a"}, {3000, 8}, Constant(1), {.row_transport = true});
  model.Add({"embed", "b"}, {500, 16}, Constant(1), {.row_transport = true});
  for (int layer = 0; layer < 40; ++layer) {
    model.Add({std::to_string(layer), "W"}, {layer == 0 ? 70'000 : 99}, Constant(1));
  }
  return model;
}

// Pushes zeros, and so makes no CUDA call of its own. Later batches name more rows, and at last
// all.
Callbacks PushEverything(const Model& model) {
  return {.compute = [&model](Batch& batch) -> absl::StatusOr<BatchResult> {
            for (int index = 0; index < model.params().size(); ++index) {
              batch.Pull({index});
              batch.Gradient({index});
              RETURN_IF_ERROR(batch.Push({index}));
            }
            return BatchResult{};
          },
          .name_rows =
              [&model](int64_t batch) {
                RowNames names;
                for (const int table : {0, 1}) {
                  const int64_t all = model.params()[table].rows();
                  for (uint32_t row = 0; row < std::min(all, 1 + 300 * batch); ++row) {
                    names.Add({table}, {&row, 1});
                  }
                }
                return names;
              }};
}

TEST_CASE("A lone worker's batch takes one sync, two launches and no allocation") {
  if (!HasEmulator()) return;
  const Model model = ManyTensors();
  JobOptions options{.batches = 14, .batches_per_update = GENERATE(1, 3), .placement = Placement{}};
  REQUIRE_OK(BindGpu(options));
  Worker worker = Unwrap(Worker::Join(model, Adam({.clip_norm = 1}), options));

  std::vector<Counts> at_batch;
  Callbacks callbacks = PushEverything(model);
  callbacks.compute = [&, push = callbacks.compute](Batch& batch) {
    at_batch.push_back(*ReadCounts());
    absl::StatusOr<BatchResult> result = push(batch);
    const Counts within = *ReadCounts() - at_batch.back();
    CHECK(within.kernel_launches + within.copies + within.host_syncs == 0);
    return result;
  };
  REQUIRE_OK(worker.Run(callbacks));
  for (size_t batch = 1; batch < at_batch.size(); ++batch) {
    const Counts counts = at_batch[batch] - at_batch[batch - 1];
    CAPTURE(batch);
    CHECK(counts.host_syncs == 1);
    CHECK(counts.kernel_launches == 2);
    CHECK(counts.copies <= 4);
    CHECK(counts.bytes_to_host < 1024);
    CHECK(counts.device_allocations + counts.pinned_allocations == 0);
  }
}

TEST_CASE("Workers with peers allocate no device memory after the join") {
  if (!HasEmulator()) return;
  const std::vector<std::pair<int, JobOptions>> jobs = {
      {2, {.batches_per_update = 2}},
      {2, {.batches_per_update = 7, .credit = 5}},
      {3, {.batches_per_update = 2}},
      {3, {.batches_per_update = 7}},
      {3, {.batches_per_update = 3, .credit = 1}},
      {2, {.mode = Mode::kStale, .wire = Wire::kInt8}},
      {3, {.mode = Mode::kAsync, .wire = Wire::kBf16}},
      {2, {.mode = Mode::kLocal, .local_steps = 3}}};
  const int job = GENERATE(0, 1, 2, 3, 4, 5, 6, 7);
  CAPTURE(job);
  auto [workers, options] = jobs[job];
  options.batches = 14;
  options.pause_every = 6;
  const Model model = ManyTensors();
  Counts joined;
  std::barrier all_joined(workers, [&]() noexcept { joined = *ReadCounts(); });
  const auto statuses = RunWorkers(workers, options, [&](JobOptions own) {
    const absl::Status bound = BindGpu(own);
    absl::StatusOr<Worker> worker = Worker::Join(model, Adam({}), own);
    all_joined.arrive_and_wait();
    RETURN_IF_ERROR(bound);
    RETURN_IF_ERROR(worker.status());
    return worker->Run(PushEverything(model));
  });
  for (const absl::Status& status : statuses) REQUIRE_OK(status);
  CHECK((*ReadCounts() - joined).device_allocations == 0);
}

TEST_CASE("A stream of another GPU is refused") {
  if (!HasEmulator() || CUDART_VERSION < 12080) return;
  const WorkerDevice first = Unwrap(WorkerDevice::Bind({}, Runs::kOnGpu));
  const WorkerDevice second = Unwrap(WorkerDevice::Bind(
      {.rank = 1, .workers = 2, .local_rank = 1, .local_workers = 2}, Runs::kOnGpu));
  CheckBadInput(first.WithStream(second.stream()), first.name() + ": it belongs to gpu 1");
}

// Recent Abseil's own format adds lines of source locations.
std::string OneLine(const absl::Status& status) {
  if (status.ok()) return "OK";
  return absl::StatusCodeToString(status.code()) + ": " + std::string(status.message());
}

// The emulator reads its settings once, so others need a process of their own. These are its
// bodies.
TEST_CASE("child-job", "[.]") {
  for (const Trained& trained : TryToTrain(GpuJob(), {.clip_norm = 50}, 2, OnGpu)) {
    std::cout << "worker: " << OneLine(trained.status) << " sha256=" << trained.sha256 << "\n";
  }
}

// Rank 0 owns everything. Its first answer is asked for only once it waits for rank 1.
TEST_CASE("child-barrier", "[.]") {
  Model model;
  model.Add({"dense", "b"}, {5}, Constant(0));
  std::promise<void> waiting;
  const JobOptions options{.batches = 2, .timeout = std::chrono::seconds(60)};
  const auto statuses = RunWorkers(2, options, [&](JobOptions own) {
    RETURN_IF_ERROR(BindGpu(own));
    ASSIGN_OR_RETURN(Worker worker, Worker::Join(model, Sgd({}), own));
    if (worker.rank() == 0) {
      waiting.set_value();
      return worker.Barrier();
    }
    waiting.get_future().wait_for(options.timeout);
    return worker.BeginBatch().status();
  });
  for (const absl::Status& status : statuses) std::cout << "worker: " << OneLine(status) << "\n";
}

// A line for each of the child's two workers.
std::vector<std::string> RunChild(const std::string& child, const std::string& environment) {
  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  FILE* output = popen((environment + " '" + program + "' " + child).c_str(), "r");
  REQUIRE(output != nullptr);
  std::vector<std::string> lines;
  for (char line[1000]; std::fgets(line, sizeof line, output) != nullptr;) {
    if (std::string_view(line).starts_with("worker: ")) lines.emplace_back(line);
  }
  INFO(environment);
  REQUIRE(pclose(output) == 0);
  REQUIRE(lines.size() == 2);
  return lines;
}

void CheckAllSay(const std::string& environment, const std::vector<std::string>& texts,
                 const std::string& child = "child-job") {
  for (const std::string& line : RunChild(child, environment)) {
    CAPTURE(environment, line);
    for (const std::string& text : texts) CHECK(line.find(text) != std::string::npos);
  }
}

TEST_CASE("The order in which streams run does not change the bits") {
  if (!HasEmulator()) return;
  const std::string sha256 = Train(GpuJob(), {.clip_norm = 50}, 1, OnGpu)[0].sha256;
  std::vector<std::string> orders = {"eager"};
  if (IsFullRun()) orders.insert(orders.end(), {"lazy", "2", "3"});
  for (const std::string& order : orders) {
    CheckAllSay("CUDA_EMULATOR_ORDER=" + order, {"OK sha256=" + sha256});
  }
}

TEST_CASE("A failed CUDA call ends the job on all workers, with its cause and no result") {
  if (!HasEmulator()) return;
  // At the join, and then on the user's thread, the transport's and the courier's.
  for (const std::string call :
       {"cudaLaunchKernelEx:1", "cudaLaunchKernelEx:20", "cudaLaunchKernelEx:71", "cudaHostAlloc:9",
        "cudaEventSynchronize:1", "cudaEventSynchronize:4", "cudaEventSynchronize:25",
        "cudaEventRecord:30", "cudaStreamWaitEvent:12", "cudaMemsetAsync:9"}) {
    const std::string function = call.substr(0, call.find(':'));
    CheckAllSay("CUDA_EMULATOR_FAIL=" + call,
                {"on the GPU, ", function == "cudaLaunchKernelEx" ? "" : function,
                 " failed: unknown error", "sha256=\n"});
  }
}

TEST_CASE("A failure while serving a peer ends a wait for that peer") {
  if (!HasEmulator()) return;
  CheckAllSay("CUDA_EMULATOR_FAIL=cudaEventSynchronize:1", {"cudaEventSynchronize failed"},
              "child-barrier");
}

TEST_CASE("A GPU that the module cannot run on is refused, with the mend") {
  if (!HasEmulator()) return;
  CheckAllSay("CUDA_EMULATOR_DRIVER=11040", {"INVALID_ARGUMENT", "11.4", "update the driver"});
  CheckAllSay("CUDA_EMULATOR_ARCH=61", {"INVALID_ARGUMENT", "-DCMAKE_CUDA_ARCHITECTURES=61"});
}

}  // namespace
}  // namespace peertrain::test
