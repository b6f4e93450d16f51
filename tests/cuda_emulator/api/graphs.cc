// Stream capture and graphs. A graph here is a list of one stream's steps.
#include <map>
#include <thread>
#include <vector>

#include "cuda_emulator/api/call.h"
#include "cuda_emulator/api/streams.h"

namespace peertrain::emulator {
namespace {

struct Capture {
  uint64_t number = 0;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  std::thread::id thread;
  bool spoiled = false;
  std::vector<Step> steps;
};

struct Executable {
  std::vector<Step> steps;
  // Each launch waits for the one before, whatever its stream.
  Point last_launch;
};

thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;
auto& captures = *new std::map<const Stream*, Capture>;
auto& graphs = *new Handles<cudaGraph_t, std::vector<Step>>("a graph");
auto& executables = *new Handles<cudaGraphExec_t, Executable>("an executable graph");

template <typename Forbids>
cudaError_t SpoilCapturesIf(cudaError_t error, const Forbids& forbids) {
  cudaError_t status = cudaSuccess;
  for (auto& [stream, capture] : captures) {
    if (forbids(*stream, capture)) status = SpoilCapture(*stream, error);
  }
  return status;
}

// Work in the default stream would have to wait for a blocking stream that is not running.
cudaError_t CheckImplicitWait(const Stream& stream) {
  if (stream.kind() != Stream::Kind::kLegacy) return cudaSuccess;
  return SpoilCapturesIf(cudaErrorStreamCaptureImplicit, [&](const Stream& other, const Capture&) {
    return other.device() == stream.device() && other.kind() == Stream::Kind::kBlocking;
  });
}

cudaError_t Instantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
  if (executable == nullptr || graph == nullptr) return cudaErrorInvalidValue;
  if (flags != 0) Fault("flags for ", current_function(), " are not emulated");
  *executable = executables.Add({graphs[graph]});
  return cudaSuccess;
}

}  // namespace

uint64_t CaptureOf(const Stream& stream) {
  const auto found = captures.find(&stream);
  return found == captures.end() ? 0 : found->second.number;
}

cudaError_t SpoilCapture(const Stream& stream, cudaError_t error) {
  captures.at(&stream).spoiled = true;
  return error;
}

cudaError_t CheckNotCaptured(const Stream& stream) {
  if (CaptureOf(stream) != 0) return SpoilCapture(stream, cudaErrorStreamCaptureUnsupported);
  return CheckImplicitWait(stream);
}

cudaError_t CheckNoCaptureOnDevice() {
  return SpoilCapturesIf(
      cudaErrorStreamCaptureUnsupported,
      [](const Stream& stream, const Capture&) { return stream.device() == current_device(); });
}

cudaError_t CheckCaptureMode() {
  if (thread_mode == cudaStreamCaptureModeRelaxed) return cudaSuccess;
  const auto forbids = [](const Stream&, const Capture& capture) {
    if (capture.thread == std::this_thread::get_id()) {
      return capture.mode != cudaStreamCaptureModeRelaxed;
    }
    return capture.mode == cudaStreamCaptureModeGlobal &&
           thread_mode == cudaStreamCaptureModeGlobal;
  };
  return SpoilCapturesIf(cudaErrorStreamCaptureUnsupported, forbids);
}

cudaError_t Submit(cudaStream_t handle, Step step, int64_t Counts::*launches) {
  Stream& stream = StreamOf(handle);
  if (const auto found = captures.find(&stream); found != captures.end()) {
    if (found->second.spoiled) return cudaErrorStreamCaptureInvalidated;
    found->second.steps.push_back(std::move(step));
    return cudaSuccess;
  }
  EMULATOR_TRY(CheckImplicitWait(stream));
  if (launches != nullptr) ++(counts().*launches);
  step(stream);
  return cudaSuccess;
}

extern "C" {

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return Call(__func__, [&] {
    const Stream& captured = StreamOf(stream);
    if (captured.kind() == Stream::Kind::kLegacy) return cudaErrorStreamCaptureUnsupported;
    if (CaptureOf(captured) != 0) return cudaErrorIllegalState;
    const uint64_t number = ++counts().graph_captures;
    captures[&captured] = {number, mode, std::this_thread::get_id()};
    return cudaSuccess;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  return Call(__func__, [&] {
    *pGraph = nullptr;
    auto node = captures.extract(&StreamOf(stream));
    if (node.empty()) return cudaErrorIllegalState;
    Capture& capture = node.mapped();
    if (capture.mode != cudaStreamCaptureModeRelaxed &&
        capture.thread != std::this_thread::get_id()) {
      return cudaErrorStreamCaptureWrongThread;
    }
    if (capture.spoiled) return cudaErrorStreamCaptureInvalidated;
    *pGraph = graphs.Add(std::move(capture.steps));
    return cudaSuccess;
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return Call(__func__, [&] {
    std::swap(*mode, thread_mode);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* pCaptureStatus) {
  return Call(__func__, [&] {
    const auto found = captures.find(&StreamOf(stream));
    *pCaptureStatus = found == captures.end() ? cudaStreamCaptureStatusNone
                      : found->second.spoiled ? cudaStreamCaptureStatusInvalidated
                                              : cudaStreamCaptureStatusActive;
    return cudaSuccess;
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                 unsigned long long flags) {
  return Call(__func__, [&] { return Instantiate(pGraphExec, graph, flags); });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                          unsigned long long flags) {
  return Call(__func__, [&] { return Instantiate(pGraphExec, graph, flags); });
}

cudaError_t cudaGraphUpload(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return Call(__func__, [&] {
    executables[graphExec];
    return CheckNotCaptured(StreamOf(stream));
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return Call(__func__, [&] {
    if (graphExec == nullptr) return cudaErrorInvalidValue;
    Executable& executable = executables[graphExec];
    Stream& target = StreamOf(stream);
    EMULATOR_TRY(CheckNotCaptured(target));
    ++counts().graph_launches;
    target.Add({}, executable.last_launch);
    for (const Step& step : executable.steps) step(target);
    executable.last_launch = target.End();
    return cudaSuccess;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return Call(__func__, [&] { return graph ? graphs.Destroy(graph) : cudaErrorInvalidValue; });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  return Call(__func__,
              [&] { return graphExec ? executables.Destroy(graphExec) : cudaErrorInvalidValue; });
}

}  // extern "C"
}  // namespace peertrain::emulator
