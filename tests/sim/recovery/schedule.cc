#include "sim/recovery/schedule.h"

namespace peertrain::test {

FaultSchedule RandomSchedule(Mode mode, uint64_t seed) {
  Dice dice(Random(seed).Fork("faults"));
  const int workers = seed % 50 == 49 ? dice.Between(7, 16) : dice.Between(1, 6);
  FaultSchedule schedule{.job = RandomScenario(mode, workers, /*iterator=*/false, seed),
                         .snapshot_every = dice.Chance(0.3) ? 0.0 : dice.Between(1, 150),
                         .has_checkpoints = dice.Chance(0.8)};
  JobLayout& layout = schedule.job.layout;
  layout.batches = dice.Between(10, 20) * workers + dice.Between(0, 9);
  if (layout.pause_every > 0)
    layout.pause_every = dice.Between(3, static_cast<int>(layout.batches));
  // Its result depends on the worker count.
  if (mode == Mode::kSync && layout.wire == Wire::kInt8) layout.wire = Wire::kFp32;

  int64_t batch = 0;
  for (int count = dice.Between(1, 5); count > 0; --count) {
    // Faults that are set off together land in each other's recovery.
    if (schedule.faults.empty() || dice.Chance(0.6)) {
      batch = dice.Between(0, static_cast<int>(layout.batches) - 1);
    }
    const int kind = dice.Chance(0.25) ? 0 : dice.Between(0, kFaultKinds - 1);
    schedule.faults.push_back({static_cast<FaultKind>(kind), batch, 60 * dice.Uniform()});
  }
  return schedule;
}

}  // namespace peertrain::test
