#include <cstdlib>
#include <iostream>
#include <map>

#include "base/status.h"
#include "sim/recovery/world.h"
#include "sim/toy_workload.h"
#include "support/test.h"

namespace peertrain::test {
namespace {

int Seeds(int in_full_run, int otherwise) {
  return std::getenv("PEERTRAIN_FULL_TESTS") != nullptr ? in_full_run : otherwise;
}

// In kSync, every pause is compared with that of a lone worker whom nothing disturbs.
absl::StatusOr<Census> Endure(const FaultSchedule& schedule) {
  ToyWorkload toy(schedule.job, schedule.job.seed);
  FaultSchedule calm{.job = schedule.job, .snapshot_every = 1e18};
  calm.job.layout.workers = calm.job.layout.credit = 1;
  const bool exact = schedule.job.layout.mode == Mode::kSync;
  World alone(calm, toy, nullptr);
  if (exact) RETURN_IF_ERROR(alone.Run());
  World world(schedule, toy, exact ? &alone.pictures() : nullptr);
  RETURN_IF_ERROR(world.Run());
  return world.census();
}

Census EndureSeeds(Mode mode, int seeds) {
  const char* only = std::getenv("PEERTRAIN_SEED");
  Census total;
  for (int seed = 0; seed < seeds; ++seed) {
    const int replayed = only != nullptr ? std::atoi(only) : seed;
    INFO("replay with PEERTRAIN_SEED=" << replayed);
    const Census census = Unwrap(Endure(RandomSchedule(mode, replayed)));
    if (only != nullptr) return {};
    for (const auto& [kind, count] : census.landed) total.landed[kind] += count;
    total.from_memory += census.from_memory;
    total.from_checkpoint += census.from_checkpoint;
    total.from_start += census.from_start;
    total.events += census.events;
  }
  CHECK(total.landed.size() == kFaultKinds);
  CHECK(total.from_memory > seeds / 2);
  CHECK(total.from_checkpoint > seeds / 20);
  CHECK(total.from_start > 0);
  return total;
}

TEST_CASE("Through any faults, every pause of a sync job has the bits of an undisturbed one") {
  const int seeds = Seeds(10'000, 300);
  const Census census = EndureSeeds(Mode::kSync, seeds);
  int landed = 0;
  for (const auto& [kind, count] : census.landed) landed += count;
  std::cout << seeds << " schedules: " << landed << " faults landed; " << census.from_memory
            << " restarts from memory, " << census.from_checkpoint << " from a checkpoint, "
            << census.from_start << " from the start\n";
}

TEST_CASE("Through any faults, a job of another mode ends with all its batches counted") {
  EndureSeeds(GENERATE(Mode::kStale, Mode::kAsync, Mode::kLocal), Seeds(1000, 60));
}

TEST_CASE("A seed replays a schedule of faults exactly") {
  const auto events = [](int seed) {
    return Unwrap(Endure(RandomSchedule(Mode::kSync, seed))).events;
  };
  CHECK(events(3) == events(3));
  CHECK(events(3) != events(4));
}

TEST_CASE("The simulator catches planted bugs of recovery") {
  const auto origin_bug = [](void (*change)(Bookmark&)) {
    return Bugs{.welcome = [change](Membership& membership) {
      if (membership.origin) change(membership.origin->bookmark);
    }};
  };
  const std::map<std::string, std::pair<Bugs, std::string>> bugs = {
      {"the optimizer's step count is forgotten",
       {origin_bug([](Bookmark& bookmark) { bookmark.progress.steps = 0; }), "differs"}},
      {"the loss so far is forgotten",
       {origin_bug([](Bookmark& bookmark) { bookmark.progress.stats.loss = 0; }), "its loss"}},
      {"the pause at a snapshot is skipped",
       {origin_bug([](Bookmark& bookmark) { bookmark.paused_at = bookmark.progress.position; }),
        "differs"}},
      {"the user's state is not saved",
       {{.report = [](Held& held) { held.bookmark.states = {""}; }}, "user's state"}},
      {"one owner cuts an update late",
       {{.message =
             [](Message& message) {
               auto* seal = std::get_if<Seal>(&message.body);
               if (seal != nullptr && message.to == 1 && seal->batch % 8 < 4) seal->snapshot = 0;
             }},
        "differs"}},
      {"a slice is read from the wrong place",
       {{.message =
             [](Message& message) {
               auto* request = std::get_if<SliceRequest>(&message.body);
               if (request != nullptr) request->ranges.back().offset /= 2;
             }},
        "differs"}},
      {"no copy is kept of a peer's part",
       {{.past =
             [](Past& past) { past.holdings.resize(std::min<size_t>(1, past.holdings.size())); }},
        "lost with a single worker"}},
      {"messages of an old epoch are taken", {{.delivers_old_epochs = true}, ""}},
  };
  for (const auto& [name, planted] : bugs) {
    INFO(name);
    bool caught = false;
    for (int seed = 0; seed < 300 && !caught; ++seed) {
      FaultSchedule schedule = RandomSchedule(Mode::kSync, seed);
      schedule.bugs = planted.first;
      const absl::Status status = Endure(schedule).status();
      caught = !status.ok() && status.message().find(planted.second) != std::string::npos;
    }
    CHECK(caught);
  }
}

}  // namespace
}  // namespace peertrain::test
