#include "cuda_emulator/api/streams.h"

#include <map>

#include "cuda_emulator/api/call.h"

namespace peertrain::emulator {
namespace {

auto& stream_handles = *new Handles<cudaStream_t, Stream*>("a stream");
// How far each stream had been filled when it was last found busy.
auto& polled = *new std::map<const Stream*, uint64_t>;

// NOLINTNEXTLINE(performance-no-int-to-ptr)
bool IsLegacy(cudaStream_t handle) { return handle == nullptr || handle == cudaStreamLegacy; }

cudaError_t CreateStream(cudaStream_t* stream, unsigned flags) {
  if (stream == nullptr || flags > cudaStreamNonBlocking) return cudaErrorInvalidValue;
  const auto kind =
      flags == cudaStreamDefault ? Stream::Kind::kBlocking : Stream::Kind::kNonBlocking;
  *stream = stream_handles.Add(&Stream::Create(current_device(), kind));
  return cudaSuccess;
}

}  // namespace

Stream& StreamOf(cudaStream_t handle) {
  if (IsLegacy(handle)) return Stream::Legacy(current_device());
  return *stream_handles[handle];
}

void HostWaitsFor(const Point& point) {
  ++counts().host_syncs;
  point.Await();
}

void HostWaitsForDevice() {
  ++counts().host_syncs;
  Stream::FinishDevice(current_device());
}

cudaError_t Poll(const Point& point) {
  if (!point.reached() && polled[point.stream] < point.count) {
    // What an earlier query asked about is done by now.
    Point{point.stream, std::exchange(polled[point.stream], point.count)}.Reach();
    return cudaErrorNotReady;
  }
  point.Await();
  return cudaSuccess;
}

extern "C" {

cudaError_t cudaStreamCreate(cudaStream_t* pStream) {
  return Call(__func__, [&] { return CreateStream(pStream, cudaStreamDefault); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned flags) {
  return Call(__func__, [&] { return CreateStream(pStream, flags); });
}

// A priority is only a hint.
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned flags, int /*priority*/) {
  return Call(__func__, [&] { return CreateStream(pStream, flags); });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* leastPriority, int* greatestPriority) {
  return Call(__func__, [&] {
    if (leastPriority != nullptr) *leastPriority = 0;
    if (greatestPriority != nullptr) *greatestPriority = -5;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamGetDevice(cudaStream_t hStream, int* device) {
  return Call(__func__, [&] {
    *device = IsLegacy(hStream) ? current_device() : stream_handles.DeviceOf(hStream);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return Call(__func__, [&] {
    if (CaptureOf(StreamOf(stream)) != 0) Fault("a stream was destroyed while it was captured");
    if (stream != nullptr) stream_handles[stream]->Retire();
    return stream_handles.Destroy(stream);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return Call(__func__, [&] {
    EMULATOR_TRY(CheckNotCaptured(StreamOf(stream)));
    EMULATOR_TRY(CheckCaptureMode());
    HostWaitsFor(StreamOf(stream).End());
    return cudaSuccess;
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return Call(__func__, [&] {
    EMULATOR_TRY(CheckNotCaptured(StreamOf(stream)));
    EMULATOR_TRY(CheckCaptureMode());
    return Poll(StreamOf(stream).End());
  });
}

cudaError_t cudaDeviceSynchronize() {
  return Call(__func__, [&] {
    EMULATOR_TRY(CheckNoCaptureOnDevice());
    HostWaitsForDevice();
    return cudaSuccess;
  });
}

}  // extern "C"
}  // namespace peertrain::emulator
