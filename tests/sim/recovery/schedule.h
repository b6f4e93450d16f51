#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "protocol/membership.h"
#include "protocol/message.h"
#include "sim/scenario.h"

namespace peertrain::test {

enum class FaultKind {
  kKill,
  kKillTwo,
  // Long enough to be given up, or not.
  kFreeze,
  kJoin,
  kDepart,
  // One worker from all others and the coordinator, for a while.
  kPartition,
  kCutPair,
  kRestartCoordinator,
  // Long enough for all calls to end.
  kFreezeCoordinator,
  // Everything dies, and the job resumes with another worker count.
  kKillJob,
  // The job is told to stop, and then resumes.
  kStopJob,
  // A worker's next few blobs cannot be made.
  kFullDisk,
};
inline constexpr int kFaultKinds = static_cast<int>(FaultKind::kFullDisk) + 1;

struct Fault {
  FaultKind kind = FaultKind::kKill;
  // It is set off when the job first begins this batch, and lands this many milliseconds later.
  int64_t batch = 0;
  double delay = 0;
};

// Ways to break the protocol, to show that the simulator notices.
struct Bugs {
  std::function<void(Message&)> message;
  std::function<void(Held&)> report;
  std::function<void(Past&)> past;
  std::function<void(Membership&)> welcome;
  bool delivers_old_epochs = false;
};

// An indexed job, and what befalls it.
struct FaultSchedule {
  Scenario job;
  std::vector<Fault> faults;
  // In milliseconds; a batch takes about 10.
  double snapshot_every = 50;
  bool has_checkpoints = true;
  Bugs bugs;
};

// The seed decides everything, so it replays a failure.
FaultSchedule RandomSchedule(Mode mode, uint64_t seed);

}  // namespace peertrain::test
