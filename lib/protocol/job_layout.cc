#include "protocol/job_layout.h"

#include "protocol/shard_plan.h"

namespace peertrain {

void JobLayout::StartFrom(const Progress& progress) {
  start = progress;
  if (iterator) {
    first_batch = mode == Mode::kAsync ? RoundUp(start.position, workers) : start.version * quorum;
    return;
  }
  // Only kAsync, or another K, puts a snapshot within an update. Its first batches then come again.
  first_batch = start.position >= batches ? batches : FirstBatch(VersionOf(start.position));
  if (mode != Mode::kAsync) start.version = DivideUp(first_batch, quorum);
  JobStats& stats = start.stats;
  start.position = stats.batches = first_batch;
  stats.gradients_nonfinite = std::min(stats.gradients_nonfinite, first_batch);
  stats.gradients_dropped =
      std::min(stats.gradients_dropped, first_batch - stats.gradients_nonfinite);
  stats.gradients_used = first_batch - stats.gradients_nonfinite - stats.gradients_dropped;
}

}  // namespace peertrain
