#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "peertrain/batch.h"
#include "peertrain/job.h"
#include "peertrain/optimizer.h"
#include "protocol/piece.h"

namespace peertrain::test {

inline constexpr uint64_t kInitialSeed = 7;

// A broken invariant.
template <typename... Words>
absl::Status Broken(const Words&... words) {
  return absl::InternalError(absl::StrCat(words...));
}

// By tensor.
using Tensors = std::vector<std::vector<float>>;

struct BegunBatch {
  int rank = 0;
  int64_t index = 0;
  // Scenario::UpdateOf
  int64_t update = 0;
  // What Batch::version would say.
  int64_t version = 0;
};

// What workers saw at a pause or a barrier.
struct Stop {
  // By rank.
  std::vector<JobStats> stats;
  // Rank 0's.
  int64_t version = 0;
  // Empty at a barrier, and the second also without Optimizer::WithAverages.
  Tensors values;
  Tensors averages;
};

struct Assignment {
  int tensor = 0;
  int64_t offset = 0;
  std::vector<float> values;
};

// The user's side of a simulated job. One object serves all workers.
class Workload {
 public:
  virtual ~Workload() = default;

  virtual const Model& model() const = 0;
  virtual Optimizer optimizer() = 0;
  virtual Optimizer outer_optimizer() = 0;
  // Small, so that even a small model is cut into many chunks and messages.
  virtual ChunkLimits limits() const = 0;

  virtual RowSets Rows(int64_t batch) const = 0;
  // Of a table, `seen` has the named rows side by side.
  virtual absl::Status Begin(const BegunBatch& /*batch*/, const Tensors& /*seen*/) { return {}; }
  virtual bool Uses(int64_t /*batch*/, int /*tensor*/) const { return true; }
  // The arrays are laid out as a Batch's views are.
  virtual void AddGradient(int64_t batch, int tensor, const float* values,
                           float* gradient) const = 0;
  virtual BatchResult Result(int64_t batch) const = 0;

  // These two are called once for each stop, the second only in a pause.
  virtual absl::Status Check(const Stop& /*stop*/, const ShardPlan& /*plan*/) { return {}; }
  virtual std::vector<Assignment> Assign(int stop) = 0;
};

}  // namespace peertrain::test
