#include <functional>
#include <thread>

#include "cuda_emulator/counts.h"
#include "cuda_emulator/tests/kernels.h"
#include "cuda_emulator/tests/owned.h"
#include "support/test.h"

namespace peertrain::test {
namespace {

cudaError_t EndCapture(cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream, &graph);
  CHECK((graph != nullptr) == (status == cudaSuccess));
  if (graph != nullptr) Must(cudaGraphDestroy(graph));
  return status;
}

cudaError_t TryToAllocate() {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, 4);
  return status == cudaSuccess ? cudaFree(memory) : status;
}

TEST_CASE("A graph keeps the arguments of its capture, and reads memory at each launch") {
  const auto x = Filled(1, 0), host = Pinned(1);
  const auto stream = NewStream();
  const emulator::Counts before = emulator::ReadCounts().value();
  const auto graph = Capture(stream, [&] {
    Must(cudaMemcpyAsync(x, host, sizeof(int), cudaMemcpyHostToDevice, stream));
    for (const int addend : {10, 100}) Must(Add(x, addend, 1, x, stream));
    Must(cudaMemcpyAsync(host, x, sizeof(int), cudaMemcpyDeviceToHost, stream));
  });
  Must(cudaGraphUpload(graph, stream));
  for (const int start : {1, 2}) {
    host[0] = start;
    Must(cudaGraphLaunch(graph, stream));
    Must(cudaStreamSynchronize(stream));
    CHECK(host[0] == start + 110);
  }

  const emulator::Counts counts = emulator::ReadCounts().value() - before;
  CHECK(counts.graph_captures == 1);
  CHECK(counts.graph_launches == 2);
  CHECK(counts.kernel_launches == 0);
  CHECK(counts.copies == 4);
}

TEST_CASE("A capture runs nothing, and a launch outlives its graph") {
  const auto x = Filled(1, 0);
  const auto stream = NewStream(), other = NewStream();
  {
    const auto graph = Capture(stream, [&] { Must(Add(x, 1, 1, x, stream)); });
    CHECK(OnHost(x, 1)[0] == 0);
    // Launches of one graph are in order, even in two streams.
    Must(cudaGraphLaunch(graph, stream));
    Must(cudaGraphLaunch(graph, other));
  }
  CHECK(OnHost(x, 1)[0] == 2);
}

TEST_CASE("A call that a capture forbids fails, and spoils it") {
  const auto x = Filled(1, 0);
  const auto stream = NewStream(cudaStreamDefault);
  const auto earlier = NewEvent(), captured = NewEvent();
  Must(cudaEventRecord(earlier));
  const auto check = [&](cudaError_t error, const std::function<cudaError_t()>& call) {
    Must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    Must(cudaEventRecord(captured, stream));
    CHECK(call() == error);
    CHECK(Add(x, 1, 1, x, stream) == cudaErrorStreamCaptureInvalidated);
    CHECK(EndCapture(stream) == cudaErrorStreamCaptureInvalidated);
  };
  check(cudaErrorStreamCaptureUnsupported, TryToAllocate);
  check(cudaErrorStreamCaptureUnsupported, cudaDeviceSynchronize);
  check(cudaErrorStreamCaptureUnsupported, [&] { return cudaStreamSynchronize(stream); });
  check(cudaErrorStreamCaptureUnsupported, [&] { return cudaEventQuery(earlier); });
  check(cudaErrorCapturedEvent, [&] { return cudaEventSynchronize(captured); });
  check(cudaErrorStreamCaptureIsolation, [&] { return cudaStreamWaitEvent(stream, earlier, 0); });
  check(cudaErrorStreamCaptureImplicit, [&] { return cudaMemset(x, 0, sizeof(int)); });
  CHECK(cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeThreadLocal) ==
        cudaErrorStreamCaptureUnsupported);
}

TEST_CASE("Only a global capture restricts other threads, unless they opt out") {
  const auto stream = NewStream();
  const auto capturing = GENERATE(cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal);
  const auto allocating = GENERATE(cudaStreamCaptureModeGlobal, cudaStreamCaptureModeRelaxed);
  Must(cudaStreamBeginCapture(stream, capturing));
  cudaError_t status = cudaSuccess;
  std::thread([&] {
    cudaStreamCaptureMode mode = allocating;
    Must(cudaThreadExchangeStreamCaptureMode(&mode));
    status = TryToAllocate();
  }).join();
  const bool refused = capturing == cudaStreamCaptureModeGlobal && allocating == capturing;
  CHECK(status == (refused ? cudaErrorStreamCaptureUnsupported : cudaSuccess));
  CHECK(EndCapture(stream) == (refused ? cudaErrorStreamCaptureInvalidated : cudaSuccess));
}

TEST_CASE("An external event is recorded by each launch") {
  const auto x = Filled(1, 0);
  const auto stream = NewStream(), other = NewStream();
  const auto event = NewEvent();
  const auto graph = Capture(stream, [&] {
    Must(Add(x, 1, 1, x, stream));
    Must(cudaEventRecordWithFlags(event, stream, cudaEventRecordExternal));
  });
  Must(cudaGraphLaunch(graph, stream));
  Must(cudaStreamWaitEvent(other, event, 0));
  Must(Add(x, 10, 1, x, other));
  CHECK(OnHost(x, 1)[0] == 11);
}

}  // namespace
}  // namespace peertrain::test
