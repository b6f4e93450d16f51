// The toy job on whatever GPUs there are, real or emulated.
#pragma once

#include "lib/toy_training.h"

namespace peertrain::test {

// Both say so aloud when the answer is no.
bool HasGpu();
bool HasEmulator();

// The workers of a test take the GPUs in turn.
absl::Status BindGpu(JobOptions& options);

// A SetUpWorker. The host computes the gradients, but they go up through the worker's stream and
// nothing waits for them, so the library must. Pauses compare their two views of the values.
absl::StatusOr<Callbacks> OnGpu(const ToyJob& job, JobOptions& options);

// Large enough that two workers send gradients to each other while backward goes on.
inline ToyJob GpuJob(bool row_transport = true) { return AwkwardJob(/*scale=*/350, row_transport); }

}  // namespace peertrain::test
