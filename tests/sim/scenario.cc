#include "sim/scenario.h"

#include <algorithm>
#include <numeric>

namespace peertrain::test {
namespace {

constexpr int kCrowd = 32;

std::vector<Stretch> RandomStretches(int workers, int most_each, Dice& dice) {
  std::vector<Stretch> stretches(dice.Between(1, workers > kCrowd ? 2 : 5));
  for (Stretch& stretch : stretches) {
    const double idle = dice.Chance(0.1) ? 1 : dice.Uniform() / 2;
    stretch.batches.resize(workers);
    for (int& batches : stretch.batches) {
      batches = dice.Chance(idle) ? 0 : dice.Between(1, most_each);
    }
    if (dice.Chance(0.4)) stretch.stop = Task::kBarrier;
  }
  stretches.back().stop = Task::kPause;
  return stretches;
}

}  // namespace

int64_t Scenario::batches() const {
  if (!layout.iterator) return layout.batches;
  int64_t sum = 0;
  for (const Stretch& stretch : stretches) {
    sum = std::accumulate(stretch.batches.begin(), stretch.batches.end(), sum);
  }
  return sum;
}

int64_t Scenario::UpdateOf(int64_t batch, int stretch, int done) const {
  if (!layout.iterator) return batch / layout.quorum;
  const int each = std::max(1, layout.quorum / layout.workers);
  int64_t update = done / each;
  for (int earlier = 0; earlier < stretch; ++earlier) {
    const std::vector<int>& batches = stretches[earlier].batches;
    update += DivideUp(*std::max_element(batches.begin(), batches.end()), each);
  }
  return update;
}

Scenario PlainScenario(Mode mode, int workers, int quorum, int64_t batches, int staleness) {
  return {.layout = {.workers = workers,
                     .batches = batches,
                     .quorum = quorum,
                     .credit = workers,
                     .max_nonfinite_run = 1000,
                     .mode = mode,
                     .staleness = staleness}};
}

Scenario RandomScenario(Mode mode, int workers, bool iterator, uint64_t seed) {
  Dice dice(Random(seed).Fork("scenario"));
  const int most_each = workers > kCrowd ? 3 : 12;
  Scenario scenario = PlainScenario(mode, workers, workers, kUnlimitedBatches);
  JobLayout& layout = scenario.layout;
  if (mode == Mode::kLocal) {
    layout.quorum *= dice.Between(1, most_each / 3 + 1);
  } else if ((!iterator || mode == Mode::kAsync) && dice.Chance(0.75)) {
    layout.quorum = dice.Between(1, 2 * workers + 3);
  }
  if (mode != Mode::kAsync && dice.Chance(0.6)) layout.credit = dice.Between(1, workers + 3);
  if (layout.steps_early()) layout.staleness = dice.Between(0, 4);
  layout.wire = dice.Chance(0.5) ? Wire::kFp32 : dice.Chance(0.5) ? Wire::kBf16 : Wire::kInt8;

  layout.iterator = iterator;
  if (iterator) {
    scenario.stretches = RandomStretches(workers, most_each, dice);
  } else {
    const int batches = dice.Between(workers > kCrowd ? workers : 1, most_each * workers);
    layout.batches = batches;
    const int least = workers > kCrowd ? batches / 2 : 1;
    if (dice.Chance(0.7)) layout.pause_every = dice.Between(least, batches);
  }
  if (dice.Chance(0.5)) {
    // An iterator job skips numbers.
    for (int batch = 0; batch < 5 * most_each * workers; ++batch) {
      if (dice.Chance(0.1)) scenario.poisoned.insert(batch);
      if (dice.Chance(0.1)) scenario.weightless.insert(batch);
    }
  }
  scenario.seed = seed;
  scenario.duplicates = dice.Chance(0.25) ? 0.2 : 0;
  scenario.second_thoughts = dice.Chance(0.6) ? 0.5 : 0;
  scenario.as_gpu = dice.Chance(0.3);
  return scenario;
}

}  // namespace peertrain::test
