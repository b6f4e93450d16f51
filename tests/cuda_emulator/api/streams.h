// How a call's work reaches a stream, or the graph that the stream is being captured into.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

#include "cuda_emulator/core/stream.h"
#include "cuda_emulator/counts.h"

namespace peertrain::emulator {

// Null is the current device's default stream.
Stream& StreamOf(cudaStream_t handle);

// What a call does to its stream. A graph does it again at each launch.
using Step = std::function<void(Stream&)>;

// Takes the step or captures it. Only if it is taken now does it count among `launches`.
cudaError_t Submit(cudaStream_t handle, Step step, int64_t Counts::*launches = nullptr);

// 0 unless the stream is being captured; otherwise a number that no other capture has.
uint64_t CaptureOf(const Stream& stream);
// Spoils the stream's capture, and returns the error.
cudaError_t SpoilCapture(const Stream& stream, cudaError_t error);

// These fail, and spoil the capture, when one forbids the call.
// For a call that waits for the stream or asks about it.
cudaError_t CheckNotCaptured(const Stream& stream);
// For a call that waits for the whole device.
cudaError_t CheckNoCaptureOnDevice();
// For a call that CUDA names "potentially unsafe", such as cudaMalloc.
cudaError_t CheckCaptureMode();

// Blocks the host, and counts that.
void HostWaitsFor(const Point& point);
void HostWaitsForDevice();

// For a query. Work that is asked about a second time gets done, or polling would never end.
cudaError_t Poll(const Point& point);

}  // namespace peertrain::emulator
