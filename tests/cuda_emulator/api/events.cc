#include <chrono>
#include <memory>

#include "cuda_emulator/api/call.h"
#include "cuda_emulator/api/streams.h"

namespace peertrain::emulator {
namespace {

using Time = std::chrono::duration<double, std::milli>;

struct Event {
  bool timed = false;
  // The rest is of its latest record.
  Point point;
  std::shared_ptr<Time> time;
  // If that was captured, the event stands for a place in a graph and not for a moment.
  const Stream* captured_stream = nullptr;
  uint64_t capture = 0;
};

// Shared with the graphs that record them.
auto& events = *new Handles<cudaEvent_t, std::shared_ptr<Event>>("an event");

cudaError_t CreateEvent(cudaEvent_t* handle, unsigned flags) {
  if (handle == nullptr || (flags & ~(cudaEventBlockingSync | cudaEventDisableTiming)) != 0) {
    return cudaErrorInvalidValue;
  }
  *handle = events.Add(std::make_shared<Event>(Event{(flags & cudaEventDisableTiming) == 0}));
  return cudaSuccess;
}

cudaError_t Record(cudaEvent_t handle, cudaStream_t stream, unsigned flags) {
  const std::shared_ptr<Event> event = events[handle];
  const uint64_t capture = CaptureOf(StreamOf(stream));
  if (flags > cudaEventRecordExternal) return cudaErrorInvalidValue;
  if (capture == 0 && flags == cudaEventRecordExternal) return cudaErrorIllegalState;
  if (capture != 0 && flags == cudaEventRecordDefault) {
    *event = {.timed = event->timed, .captured_stream = &StreamOf(stream), .capture = capture};
    return Submit(stream, [](Stream&) {});
  }
  return Submit(stream, [event](Stream& target) {
    const auto time = std::make_shared<Time>();
    target.Add(
        {"cudaEventRecord", nullptr, [time, &target] { *time = BusyTime(target.device()); }});
    *event = {event->timed, target.End(), time};
  });
}

cudaError_t CheckNotCaptured(const Event& event) {
  if (event.capture == 0) return cudaSuccess;
  if (CaptureOf(*event.captured_stream) != event.capture) return cudaErrorInvalidValue;
  return SpoilCapture(*event.captured_stream, cudaErrorCapturedEvent);
}

}  // namespace

extern "C" {

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return Call(__func__, [&] { return CreateEvent(event, cudaEventDefault); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return Call(__func__, [&] { return CreateEvent(event, flags); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return Call(__func__, [&] { return events.Destroy(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Call(__func__, [&] { return Record(event, stream, cudaEventRecordDefault); });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return Call(__func__, [&] { return Record(event, stream, flags); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return Call(__func__, [&] {
    const std::shared_ptr<Event> awaited = events[event];
    const uint64_t capture = CaptureOf(StreamOf(stream));
    if (flags > cudaEventWaitExternal) return cudaErrorInvalidValue;
    if (capture == 0 && flags == cudaEventWaitExternal) return cudaErrorIllegalState;
    if (awaited->capture != 0) {
      if (awaited->capture == capture) return cudaSuccess;
      if (CaptureOf(*awaited->captured_stream) != awaited->capture) return cudaErrorInvalidValue;
      Fault("a capture that spreads to a second stream is not emulated");
    }
    if (capture != 0 && flags == cudaEventWaitDefault && awaited->time != nullptr) {
      return SpoilCapture(StreamOf(stream), cudaErrorStreamCaptureIsolation);
    }
    return Submit(stream, [awaited](Stream& target) { target.Add({}, awaited->point); });
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return Call(__func__, [&] {
    EMULATOR_TRY(CheckNotCaptured(*events[event]));
    EMULATOR_TRY(CheckCaptureMode());
    return Poll(events[event]->point);
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Call(__func__, [&] {
    EMULATOR_TRY(CheckNotCaptured(*events[event]));
    EMULATOR_TRY(CheckCaptureMode());
    HostWaitsFor(events[event]->point);
    return cudaSuccess;
  });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  return Call(__func__, [&] {
    const Event& first = *events[start];
    const Event& last = *events[end];
    for (const Event* event : {&first, &last}) {
      EMULATOR_TRY(CheckNotCaptured(*event));
      if (!event->timed || event->time == nullptr) return cudaErrorInvalidResourceHandle;
    }
    if (!first.point.reached() || !last.point.reached()) return cudaErrorNotReady;
    first.point.Await();
    last.point.Await();
    *ms = static_cast<float>((*last.time - *first.time).count());
    return cudaSuccess;
  });
}

}  // extern "C"
}  // namespace peertrain::emulator
