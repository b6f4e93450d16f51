// What a worker takes from the job that it resumes or joins late.
#pragma once

#include <optional>

#include "absl/status/status.h"
#include "peertrain/model.h"
#include "peertrain/recovery.h"
#include "training/memory_plan.h"
#include "training/train.h"

namespace peertrain::trainer {

// Fills in the threads, the precision, the micro-batch size and the memory bound where nobody chose
// them.
absl::Status TakeOn(const Heritage& heritage, TrainOptions& options);

// For SetArithmeticFacts: the plan's micro-batch counts as given. The budget then has no bearing on
// the result, so the job's first stands for any.
void KeepWithJob(const MemoryPlan& plan, const std::optional<Heritage>& heritage,
                 TrainOptions& options);

// The batches that are computed side by side; in kLocal, those of one step.
int Quorum(const TrainOptions& options, const std::optional<Heritage>& heritage);

// Declares the facts that TakeOn reads, and which --allow-inexact lets differ.
void SetArithmeticFacts(const TrainOptions& options, Model& model, Recovery& recovery);

}  // namespace peertrain::trainer
