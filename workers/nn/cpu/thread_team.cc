#include "nn/cpu/thread_team.h"

#include "base/flush_denormals.h"

namespace peertrain::trainer {

void ThreadTeam::Run(int64_t tasks, absl::FunctionRef<void(int64_t)> task) const {
  if (threads_ == 1 || tasks <= 1) {
    const FlushDenormals flush;
    for (int64_t i = 0; i < tasks; ++i) task(i);
    return;
  }
  // Always the whole team: OpenMP ends and restarts threads when the size changes.
#pragma omp parallel num_threads(threads_)
  {
    const FlushDenormals flush;
#pragma omp for schedule(static) nowait
    for (int64_t i = 0; i < tasks; ++i) task(i);
  }
}

}  // namespace peertrain::trainer
