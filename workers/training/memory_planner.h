#pragma once

#include "absl/status/statusor.h"
#include "nn/precision.h"
#include "training/memory_estimate.h"
#include "training/memory_plan.h"

namespace peertrain::trainer {

struct PlanInputs {
  const MemoryFactors& factors;
  const Model& model;
  const ModeOptions& exchange;
  Precision precision = Precision::kFp32;
  int threads = 1;
  // The workers whose shared memory this one maps, itself included.
  int sharing_memory = 1;
  int batches_per_update = 1;
  // The budget without --max-memory, or 0 for none.
  int64_t free_bytes = 0;
};

// In word pieces.
int64_t DefaultMicroBatch(bool on_gpu);

// Computing layers again changes no result, so the micro-batch shrinks only where that is not
// enough. The refusal gives the bytes needed, and the workers among which the job would fit.
absl::StatusOr<MemoryPlan> PlanMemory(const PlanInputs& inputs);

void PrintPlan(const MemoryPlan& plan, const MemoryFactors& factors);

}  // namespace peertrain::trainer
