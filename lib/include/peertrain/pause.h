#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "peertrain/export.h"
#include "peertrain/job.h"
#include "peertrain/model.h"
#include "peertrain/tensor.h"

namespace peertrain {

class Actor;

// kAveraged requires Optimizer::WithAverages.
enum class Weights { kLatest, kAveraged };

// A handle to a stop that all workers make together, with every gradient so far applied and with
// the same parameters: the place to evaluate, save and decide whether to go on. It must not outlive
// the Worker, and its views are valid until the pause ends. Calls fail as a Batch's do.
class PEERTRAIN_EXPORT Pause {
 public:
  int64_t version() const { return version_; }
  const JobStats& stats() const { return stats_; }
  // Whether an indexed job's batches have run out.
  bool last() const { return last_; }
  const Model& model() const;

  // All of a parameter that is not a sparse table. On a GPU it is device memory, as in a Batch.
  TensorView<const float> Pull(Param param);
  // The same values in host memory; a copy only on a GPU. Empty if the GPU has failed.
  TensorView<const float> PullToHost(Param param);

  // These fetch any parameter from its owners into host memory, and one worker may call them alone.
  // Fills `values` with the elements from `offset` on.
  absl::Status Read(Param param, int64_t offset, std::span<float> values,
                    Weights weights = Weights::kLatest);
  // Puts the rows side by side in `values`, in the order given.
  absl::Status ReadRows(Param table, std::span<const uint32_t> rows, std::span<float> values,
                        Weights weights = Weights::kLatest);
  // In hex, of all values in the model's order.
  absl::StatusOr<std::string> ParamsSha256();

  // Replaces a parameter, and its average, by the `values` that rank `root` has in host memory. All
  // workers must call it; the others' `values` are not read. The version and the optimizer's state
  // stay. NaN is refused.
  absl::Status Set(Param param, std::span<const float> values, int root = 0);

  // Makes this pause end the job. One worker's call is enough.
  void Stop();

  // Ends a pause from Worker::BeginPause, once all workers do; Run ends its own.
  absl::Status End();

 private:
  friend class Actor;
  Pause(Actor& actor, int64_t number, int64_t version, JobStats stats, bool last)
      : actor_(&actor), number_(number), version_(version), stats_(stats), last_(last) {}

  Actor* actor_;
  int64_t number_;
  int64_t version_;
  JobStats stats_;
  bool last_;
};

}  // namespace peertrain
