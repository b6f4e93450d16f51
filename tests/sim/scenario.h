#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <vector>

#include "peertrain/random.h"
#include "protocol/participant.h"

namespace peertrain::test {

// Draws from a Random in turn.
class Dice {
 public:
  explicit Dice(Random random) : random_(random) {}

  double Uniform() { return random_.Uniform(draws_++); }
  bool Chance(double probability) { return Uniform() < probability; }
  // Both ends are included.
  int Between(int low, int high) {
    return low + static_cast<int>(random_.Below(draws_++, high - low + 1));
  }

 private:
  Random random_;
  uint64_t draws_ = 0;
};

// Part of an iterator job: each rank's number of batches, and the stop after them.
struct Stretch {
  std::vector<int> batches;
  Task stop = Task::kPause;
};

// Ways to break a job, to show that the simulator notices.
struct Faults {
  // Damages a message as it is sent, or drops it by returning false.
  std::function<bool(Message&)> tamper;
  // Makes the workers run another job than the one that is checked.
  std::function<void(JobLayout&)> misconfigure;
  // Runs in the middle of every batch.
  std::function<void(Participant&)> meddle;
};

struct Scenario {
  // The rank is filled in.
  JobLayout layout;
  // For an iterator job. The last one ends in a pause.
  std::vector<Stretch> stretches;
  // Batches with a non-finite gradient, and those with weight 0.
  std::set<int64_t> poisoned;
  std::set<int64_t> weightless;

  // Picks the order of everything; the same seed replays a run.
  uint64_t seed = 0;
  // The share of gradients and seals that arrive twice.
  double duplicates = 0;
  // How often a worker first prepares a batch that it will not compute.
  double second_thoughts = 0;
  // Takes the protocol's paths for a GPU, though the arithmetic is the CPU's.
  bool as_gpu = false;
  Faults faults;

  // Over all workers.
  int64_t batches() const;
  // The update that a worker's batch goes into, in any mode but kAsync. `done` batches of its own
  // came before it in the stretch.
  int64_t UpdateOf(int64_t batch, int stretch, int done) const;
};

// An indexed job with nothing awkward in it.
Scenario PlainScenario(Mode mode, int workers, int quorum, int64_t batches, int staleness = 0);

// Any job that Worker::Join would allow, with fewer batches for each worker as there are more.
Scenario RandomScenario(Mode mode, int workers, bool iterator, uint64_t seed);

}  // namespace peertrain::test
