#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <map>

#include "sim/ledger.h"
#include "sim/simulator.h"
#include "sim/toy_workload.h"
#include "support/test.h"

namespace peertrain::test {
namespace {

bool IsFullRun() { return std::getenv("PEERTRAIN_FULL_TESTS") != nullptr; }

// Few workers find the most for the time, so only some seeds have many.
int WorkersFor(int seed) {
  Dice dice(Random(seed).Fork("workers"));
  if (seed % 250 == 249) return 256;
  if (seed % 125 == 124) return dice.Between(65, 255);
  if (seed % 25 == 24) return dice.Between(9, 64);
  return dice.Between(1, 8);
}

absl::StatusOr<Outcome> RunToy(const Scenario& scenario, uint64_t variant = 0) {
  ToyWorkload toy(scenario, variant);
  return Simulate(scenario, toy);
}

absl::StatusOr<Outcome> Audit(const Scenario& scenario) {
  Ledger ledger(scenario, scenario.layout.workers);
  return Simulate(scenario, ledger);
}

bool SameBits(const Outcome& a, const Outcome& b) {
  return std::equal(a.stops.begin(), a.stops.end(), b.stops.begin(), b.stops.end(),
                    [](const Stop& x, const Stop& y) {
                      return x.values == y.values && x.averages == y.averages &&
                             x.version == y.version && x.stats[0].loss == y.stats[0].loss;
                    });
}

Outcome RunAlone(Scenario scenario, uint64_t variant = 0) {
  scenario.layout.workers = scenario.layout.credit = 1;
  scenario.layout.mode = Mode::kSync;
  scenario.faults = {};
  return Unwrap(RunToy(scenario, variant));
}

Outcome CheckEqualToOneWorker(const Scenario& scenario, uint64_t variant = 0) {
  Outcome outcome = Unwrap(RunToy(scenario, variant));
  CHECK(SameBits(outcome, RunAlone(scenario, variant)));
  return outcome;
}

const std::map<std::string, Mode> kModes = {{"sync", Mode::kSync},
                                            {"stale", Mode::kStale},
                                            {"async", Mode::kAsync},
                                            {"local", Mode::kLocal}};

TEST_CASE("Each mode keeps its invariants, whatever the job and the order of events") {
  const std::string name = GENERATE("sync", "stale", "async", "local");
  const Mode mode = kModes.at(name);
  const int seeds = IsFullRun() ? 1000 : 100;
  int most_workers = 0;
  int64_t batches = 0, dropped = 0, messages = 0, at_the_bound = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    const int workers = WorkersFor(seed);
    const Scenario scenario = RandomScenario(mode, workers, (seed + seed / 250) % 2 == 1, seed);
    CAPTURE(name, seed, workers);
    Ledger ledger(scenario, 1 + seed % 11);
    const Outcome outcome = Unwrap(Simulate(scenario, ledger));
    CHECK(outcome.stops.back().stats[0].batches == scenario.batches());
    CHECK(outcome.duplicates_dropped == outcome.traffic.duplicates);

    most_workers = std::max(most_workers, workers);
    batches += scenario.batches();
    dropped += outcome.stops.back().stats[0].gradients_dropped;
    messages += outcome.traffic.messages;
    at_the_bound += ledger.worst_staleness() == std::max(1, scenario.layout.staleness);
  }
  // The bounds were reached, and so put to the test.
  CHECK((at_the_bound > seeds / 10) == (mode == Mode::kStale || mode == Mode::kAsync));
  CHECK((dropped > 0) == (mode == Mode::kAsync));
  if (!IsFullRun()) return;
  std::cout << name << ": " << seeds << " seeds, up to " << most_workers << " workers, " << batches
            << " batches (rank 0 dropped " << dropped << "), " << messages << " messages; "
            << at_the_bound << " seeds reached their staleness\n";
}

TEST_CASE("The invariants hold when each of many workers is an owner") {
  const int workers = IsFullRun() ? 256 : 40;
  for (const auto& [name, mode] : kModes) {
    CAPTURE(name);
    const int staleness = mode == Mode::kStale || mode == Mode::kAsync ? 1 : 0;
    Scenario scenario = PlainScenario(mode, workers, workers, workers + 16, staleness);
    if (staleness > 0) scenario.layout.quorum = workers / 4;
    REQUIRE_OK(Audit(scenario));
  }
}

TEST_CASE("In sync, any workers, credit and order of messages give one worker's bits") {
  for (int seed = 0; seed < (IsFullRun() ? 1000 : 120); ++seed) {
    Scenario scenario = RandomScenario(Mode::kSync, WorkersFor(seed), /*iterator=*/false, seed);
    if (scenario.layout.wire == Wire::kInt8) scenario.layout.wire = Wire::kBf16;
    // With no staleness, it is the same thing by other means.
    if (seed % 4 == 0) scenario.layout.mode = Mode::kStale;
    CAPTURE(seed);
    CheckEqualToOneWorker(scenario, seed);
  }
}

TEST_CASE("In sync and local, the order of events changes no bit of any job") {
  for (int seed = 0; seed < (IsFullRun() ? 1000 : 80); ++seed) {
    const Mode mode = seed % 2 ? Mode::kLocal : Mode::kSync;
    Scenario scenario = RandomScenario(mode, 1 + seed % 7, seed % 3 != 0, seed);
    CAPTURE(seed);
    const Outcome first = Unwrap(RunToy(scenario, seed));
    scenario.seed = ~scenario.seed;
    scenario.layout.credit = 1 + seed % 5;
    CHECK(SameBits(first, Unwrap(RunToy(scenario, seed))));
  }
}

TEST_CASE("In stale and async, workers agree at pauses whatever the optimizer") {
  for (int seed = 0; seed < (IsFullRun() ? 1000 : 80); ++seed) {
    const Mode mode = seed % 2 ? Mode::kStale : Mode::kAsync;
    CAPTURE(seed);
    REQUIRE_OK(RunToy(RandomScenario(mode, 1 + seed % 7, seed % 3 != 0, seed), seed));
  }
}

TEST_CASE("With mean clipping, owners run ahead of each other through updates without weight") {
  Scenario scenario = PlainScenario(Mode::kStale, 4, 1, 60, /*staleness=*/4);
  for (int batch = 0; batch < 60; ++batch) {
    if (batch % 4 != 0) scenario.weightless.insert(batch);
  }
  // These are seeds for which the ledger clips.
  for (scenario.seed = 1; scenario.seed < 30; scenario.seed += 3) REQUIRE_OK(Audit(scenario));
}

TEST_CASE("64 batches per update on 2 workers pass through a credit of 1") {
  Scenario scenario = PlainScenario(Mode::kSync, 2, 64, 200);
  scenario.layout.credit = 1;
  scenario.seed = GENERATE(0, 1, 2, 3);
  CHECK(CheckEqualToOneWorker(scenario, scenario.seed).traffic.credits > 0);
}

TEST_CASE("Workers that own nothing still compute their batches") {
  const Scenario scenario = PlainScenario(Mode::kSync, 64, 64, 128);
  const ToyWorkload toy(scenario, 0);
  REQUIRE(ShardPlan(toy.model().params(), 64, toy.limits()).owners().size() < 64);
  CheckEqualToOneWorker(scenario);
}

TEST_CASE("With one batch per worker, an update needs no credit message") {
  CHECK(CheckEqualToOneWorker(PlainScenario(Mode::kSync, 4, 4, 40)).traffic.credits == 0);
}

TEST_CASE("Pauses fall on the first update boundary at or after each multiple") {
  Scenario scenario =
      PlainScenario(GENERATE(Mode::kSync, Mode::kStale, Mode::kAsync, Mode::kLocal), 2, 4, 27);
  scenario.layout.pause_every = 10;
  const Outcome outcome = Unwrap(Audit(scenario));
  REQUIRE(outcome.stops.size() == 3);
  CHECK(outcome.stops[0].stats[0].batches == 12);
  CHECK(outcome.stops[1].stats[0].batches == 20);
  CHECK(outcome.stops[2].stats[0].batches == 27);
}

TEST_CASE("Only an unbroken run of non-finite batches halts the job") {
  Scenario scenario = PlainScenario(Mode::kSync, 3, 2, 20);
  scenario.layout.max_nonfinite_run = 3;
  scenario.poisoned = {4, 5, 7, 8};
  CheckEqualToOneWorker(scenario);
  scenario.poisoned.insert(9);
  CheckError(RunToy(scenario), absl::StatusCode::kOutOfRange, "3 batches in a row, up to batch 9");
}

TEST_CASE("A job of nothing but non-finite batches halts in every mode") {
  for (const auto& [name, mode] : kModes) {
    Scenario scenario = PlainScenario(mode, 3, 6, 30);
    scenario.layout.max_nonfinite_run = 5;
    for (int batch = 0; batch < 30; ++batch) scenario.poisoned.insert(batch);
    CAPTURE(name);
    CheckError(Audit(scenario), absl::StatusCode::kOutOfRange, "5 batches in a row");
  }
}

// The rest plant a fault for each invariant.

void CheckCaught(const absl::StatusOr<Outcome>& outcome, const std::string& words) {
  CheckError(outcome, absl::StatusCode::kInternal, words);
}

template <typename Kind, typename Change>
std::function<bool(Message&)> OnEach(Change change) {
  return [change](Message& message) mutable {
    if (auto* body = std::get_if<Kind>(&message.body)) change(*body);
    return true;
  };
}

// Calls change(floats) on a copy of the payload, which then takes its place.
template <typename Change>
void Rewrite(Payload& payload, Change change) {
  const auto floats = std::make_shared<std::vector<float>>(payload.bytes() / sizeof(float));
  if (floats->empty()) return;
  const Region all{floats->data(), std::ssize(*floats)};
  MakeCpuDevice()->Import(payload.parts, {&all, 1});
  change(*floats);
  payload = {.parts = {std::as_bytes(std::span(*floats))}, .storage = floats};
}

TEST_CASE("In each mode, the simulator notices") {
  const std::string name = GENERATE("sync", "stale", "async", "local");
  const Mode mode = kModes.at(name);
  CAPTURE(name);
  Scenario scenario = PlainScenario(mode, 3, 6, 60, mode == Mode::kAsync ? 100 : 0);
  Faults& faults = scenario.faults;
  REQUIRE_OK(Audit(scenario));

  SECTION("a gradient that is counted twice") {
    faults.tamper = OnEach<Gradient>([](Gradient& gradient) {
      if (gradient.batch >= 12) Rewrite(gradient.payload, [](auto& floats) { floats[0] = 127; });
    });
    CheckCaught(Audit(scenario), "applied twice");
  }
  SECTION("a gradient that weighs double") {
    faults.tamper = OnEach<Seal>([](Seal& seal) { seal.weight *= 2; });
    CheckCaught(Audit(scenario), "had a share of");
  }
  SECTION("a gradient that is counted as used, but lost") {
    faults.tamper = [](Message& message) {
      auto* gradient = std::get_if<Gradient>(&message.body);
      if (gradient == nullptr) return true;
      Rewrite(gradient->payload, [](auto& floats) { floats.assign(floats.size(), 0); });
      return true;
    };
    CheckCaught(Audit(scenario), "left out");
  }
  SECTION("counts that do not add up") {
    faults.tamper = OnEach<Seal>([](Seal& seal) { seal.batches += seal.batch == 4; });
    CheckCaught(Audit(scenario), "of 60 batches pushed");
  }
  SECTION("old values under a new version") {
    std::set<std::pair<int, int>> pausing;
    faults.tamper = [&](Message& message) {
      const auto* pull = std::get_if<Pull>(&message.body);
      if (pull != nullptr && pull->pause > 0) pausing.emplace(message.to, message.from);
      auto* values = std::get_if<Values>(&message.body);
      if (values == nullptr || pausing.contains({message.from, message.to})) return true;
      Rewrite(values->payload, [](auto& floats) { floats.assign(floats.size(), 0); });
      return true;
    };
    CheckCaught(Audit(scenario), "stale");
  }
  SECTION("a parameter that changes within a batch") {
    faults.meddle = [](Participant& participant) {
      participant.current().Assign(0, 0, std::vector<float>{5});
    };
    CheckCaught(Audit(scenario), "values changed within batch");
  }
  SECTION("a payload that is written while it travels") {
    std::vector<float> reused(10'000);
    faults.tamper = OnEach<Gradient>([&](Gradient& gradient) {
      ++reused[0];
      gradient.payload = {{std::as_bytes(std::span(reused)).first(gradient.payload.bytes())}};
    });
    CheckCaught(Audit(scenario), "changed in flight");
  }
  SECTION("workers that see different values in a pause") {
    faults.tamper = OnEach<Values>([](Values& values) {
      if (values.feed == Feed::kRead) Rewrite(values.payload, [](auto& floats) { ++floats[0]; });
    });
    CheckCaught(Audit(scenario), "disagree on the values");
  }
  SECTION("a deadlock") {
    faults.tamper = [](Message& message) { return !std::holds_alternative<Rest>(message.body); };
    CheckCaught(Audit(scenario), "deadlock");
  }
}

TEST_CASE("The simulator notices staleness of one version past the bound") {
  Scenario scenario = PlainScenario(GENERATE(Mode::kStale, Mode::kAsync), 4, 4, 120);
  REQUIRE_OK(Audit(scenario));
  scenario.faults.misconfigure = [](JobLayout& layout) { ++layout.staleness; };
  CheckCaught(Audit(scenario), "was 1 versions stale");
}

TEST_CASE("The simulator notices a local step too many") {
  Scenario scenario = PlainScenario(Mode::kLocal, 3, 6, 36);
  scenario.faults.misconfigure = [](JobLayout& layout) { layout.quorum += layout.workers; };
  CheckCaught(Audit(scenario), "as no update left it");
}

TEST_CASE("The simulator notices an owner that holds more than its credit") {
  Scenario scenario = PlainScenario(Mode::kSync, 8, 32, 64);
  scenario.layout.credit = 1;
  scenario.as_gpu = true;
  scenario.faults.misconfigure = [](JobLayout& layout) { layout.credit = 32; };
  CheckCaught(RunToy(scenario, 1), "over its bound");
}

TEST_CASE("The comparison with one worker notices one gradient's last bits") {
  Scenario scenario = PlainScenario(Mode::kSync, 3, 3, 9);
  scenario.faults.tamper = OnEach<Gradient>([](Gradient& gradient) {
    if (gradient.batch != 4) return;
    Rewrite(gradient.payload, [](auto& floats) {
      for (float& value : floats) value *= 1.000001f;
    });
  });
  CHECK_FALSE(SameBits(Unwrap(RunToy(scenario)), RunAlone(scenario)));
}

}  // namespace
}  // namespace peertrain::test
