#include <thread>
#include <vector>

#include "cuda_emulator/counts.h"
#include "cuda_emulator/planted_failure.h"
#include "cuda_emulator/tests/kernels.h"
#include "cuda_emulator/tests/owned.h"
#include "support/test.h"

namespace peertrain::test {
namespace {

using emulator::Counts;
using emulator::ReadCounts;

size_t FreeBytes() {
  size_t free = 0;
  size_t total = 0;
  Must(cudaMemGetInfo(&free, &total));
  return free;
}

TEST_CASE("Memory runs out, and the error waits for cudaGetLastError") {
  const size_t free = FreeBytes();
  {
    const auto held = Uninitialized(1024);
    CHECK(FreeBytes() == free - 4096);
    void* memory = nullptr;
    CHECK(cudaMalloc(&memory, free) == cudaErrorMemoryAllocation);
  }
  CHECK(FreeBytes() == free);
  CHECK(cudaPeekAtLastError() == cudaErrorMemoryAllocation);
  CHECK(cudaGetLastError() == cudaErrorMemoryAllocation);
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("A pageable source is read, and a pageable target written, before the call returns") {
  const auto x = Uninitialized(1);
  const auto stream = NewStream();
  int value = 7;
  Must(cudaMemcpyAsync(x, &value, sizeof value, cudaMemcpyHostToDevice, stream));
  value = 0;
  Must(cudaMemcpyAsync(&value, x, sizeof value, cudaMemcpyDeviceToHost, stream));
  CHECK(value == 7);
}

TEST_CASE("Pinned memory may relay a value within a stream") {
  const auto x = Filled(1, 7), y = Uninitialized(1), relay = Pinned(1);
  Must(cudaMemcpyAsync(relay, x, sizeof(int), cudaMemcpyDeviceToHost));
  Must(cudaMemcpyAsync(y, relay, sizeof(int), cudaMemcpyHostToDevice));
  CHECK(OnHost(y, 1)[0] == 7);
}

TEST_CASE("Copies and fills of rows leave the gaps alone") {
  const auto x = OnDevice<int>({1, 2, 3, 4}), y = Filled(6, 9);
  Must(cudaMemcpy2DAsync(y, 12, x, 8, 8, 2, cudaMemcpyDeviceToDevice));
  Must(cudaMemset2DAsync(y + 1, 12, 0, 4, 2));
  CHECK(OnHost(y, 6) == std::vector{1, 0, 9, 3, 0, 9});
}

TEST_CASE("The default stream takes turns with blocking streams") {
  const auto x = Filled(1, 0);
  const auto first = NewStream(cudaStreamDefault), last = NewStream(cudaStreamDefault);
  Must(Add(x, 1, 1, x, first));
  Must(Add(x, 10, 1, x, nullptr));
  Must(Add(x, 100, 1, x, last));
  int value = 0;
  Must(cudaMemcpy(&value, x, sizeof value, cudaMemcpyDeviceToHost));
  CHECK(value == 111);
}

TEST_CASE("Polling an event ends, and then orders other streams after it") {
  const auto x = Filled(1, 0);
  const auto first = NewStream(), second = NewStream();
  const auto event = NewEvent();
  CHECK(cudaEventQuery(event) == cudaSuccess);
  Must(Add(x, 1, 1, x, first));
  Must(cudaEventRecord(event, first));
  cudaGetLastError();
  while (cudaEventQuery(event) == cudaErrorNotReady) CHECK(cudaGetLastError() == cudaSuccess);
  Must(Add(x, 1, 1, x, second));
  CHECK(OnHost(x, 1)[0] == 2);
}

TEST_CASE("Only timed events that were recorded give a time") {
  const auto x = Filled(1, 0);
  const auto start = NewEvent(cudaEventDefault), end = NewEvent(cudaEventDefault),
             untimed = NewEvent();
  float ms = 0;
  CHECK(cudaEventElapsedTime(&ms, start, end) == cudaErrorInvalidResourceHandle);
  Must(cudaEventRecord(start));
  Must(Add(x, 1, 1, x, nullptr));
  Must(cudaEventRecord(untimed));
  Must(cudaEventRecord(end));
  Must(cudaEventSynchronize(end));
  CHECK(cudaEventElapsedTime(&ms, start, untimed) == cudaErrorInvalidResourceHandle);
  Must(cudaEventElapsedTime(&ms, start, end));
  CHECK(ms > 0);
}

TEST_CASE("Threads call at once, each with its own current device") {
  std::vector<int> results(4);
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([i, &results] {
      Must(cudaSetDevice(i % 2));
      const auto x = Filled(300, 0);
      const auto stream = NewStream();
      for (int step = 0; step < 50; ++step) {
        Must(Add(x, i, 300, x, stream));
        if (step % 5 == 0) Must(cudaStreamSynchronize(stream));
      }
      results[i] = OnHost(x, 300).back();
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(results == std::vector{0, 50, 100, 150});
}

TEST_CASE("Calls are counted, with the waits that they hide") {
  const Counts before = ReadCounts().value();
  {
    const auto x = Uninitialized(4), pinned = Pinned(4);
    int pageable[2] = {};
    Must(cudaMemsetAsync(x, 0, 16));
    Must(Add(x, 1, 4, x, nullptr));
    Must(cudaMemcpyAsync(pinned, x, 16, cudaMemcpyDeviceToHost));
    Must(cudaMemcpy(x, x + 1, 4, cudaMemcpyDeviceToDevice));
    CHECK((ReadCounts().value() - before).host_syncs == 0);
    Must(cudaMemcpyAsync(x, pageable, 8, cudaMemcpyHostToDevice));
    Must(cudaMemcpyAsync(pageable, x, 4, cudaMemcpyDeviceToHost));
    Must(cudaStreamSynchronize(nullptr));
    CHECK((ReadCounts().value() - before).host_syncs == 3);
  }
  const Counts counts = ReadCounts().value() - before;
  CHECK(counts.host_syncs == 5);
  CHECK(counts.kernel_launches == 1);
  CHECK(counts.copies == 4);
  CHECK(counts.bytes_to_device == 8);
  CHECK(counts.bytes_to_host == 20);
  CHECK(counts.bytes_on_device == 4);
  CHECK(counts.device_allocations == 1);
  CHECK(counts.pinned_allocations == 1);
}

TEST_CASE("A planted failure strikes the call that it names") {
  const bool sticky = GENERATE(false, true);
  {
    const emulator::PlantedFailure failure("cudaStreamSynchronize", 2, sticky);
    CHECK(cudaStreamSynchronize(nullptr) == cudaSuccess);
    CHECK(cudaDeviceSynchronize() == cudaSuccess);
    CHECK_FALSE(failure.happened());
    CHECK(cudaStreamSynchronize(nullptr) == cudaErrorUnknown);
    CHECK(failure.happened());
    CHECK(cudaDeviceSynchronize() == (sticky ? cudaErrorUnknown : cudaSuccess));
  }
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
}

}  // namespace
}  // namespace peertrain::test
