// The toy job on whatever GPUs there are, real or emulated.
#pragma once

#include <cuda_runtime_api.h>

#include "lib/toy_training.h"

namespace peertrain::test {

absl::Status StatusOfCuda(cudaError_t status);

// Both say so aloud when the answer is no.
bool HasGpu();
bool HasEmulator();

// The workers of a test take the GPUs in turn.
absl::Status BindGpu(JobOptions& options);

// A SetUpWorker. The host computes the gradients, but they go up through the worker's stream and
// nothing waits for them, so the library must. Pauses compare their two views of the values.
absl::StatusOr<Callbacks> OnGpu(const ToyJob& job, JobOptions& options);

bool IsFullRun();

// Large enough that two workers send gradients to each other while backward goes on.
inline ToyJob GpuJob(bool row_transport = true) { return AwkwardJob(/*scale=*/350, row_transport); }
// Just large enough for three owners, except in a full run.
inline ToyJob QuickGpuJob(bool row_transport = true) {
  return IsFullRun() ? GpuJob(row_transport) : AwkwardJob(/*scale=*/45, row_transport);
}

}  // namespace peertrain::test
