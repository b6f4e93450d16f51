#include <cstdlib>

#include "sim/simulator.h"
#include "support/test.h"

namespace peertrain::test {
namespace {

int Seeds(int usual) { return std::getenv("PEERTRAIN_FULL_TESTS") ? 20 * usual : usual; }

Scenario Plain(int workers, int quorum, int64_t batches) {
  return {.layout = {.workers = workers,
                     .batches = batches,
                     .quorum = quorum,
                     .credit = workers,
                     .max_nonfinite_run = 20}};
}

// Returns the run's outcome, having checked that one worker alone reaches the same.
Outcome CheckEqualToOneWorker(const Scenario& scenario) {
  Scenario alone = scenario;
  alone.layout.workers = alone.layout.credit = 1;
  const Outcome expected = Unwrap(Simulate(alone));
  Outcome outcome = Unwrap(Simulate(scenario));
  CHECK((outcome.values == expected.values));
  CHECK(outcome.pause_versions == expected.pause_versions);
  CHECK(outcome.stats.loss == expected.stats.loss);
  CHECK(outcome.stats.gradients_nonfinite == scenario.job.poisoned.size());
  CHECK(outcome.stats.gradients_used + outcome.stats.gradients_nonfinite ==
        scenario.layout.batches);
  return outcome;
}

TEST_CASE("Any workers, credit and order of messages give one worker's result") {
  for (int seed = 0; seed < Seeds(250); ++seed) {
    const Random random = Random(seed).Fork("scenario");
    const auto upto = [&](int position, int most) {
      return 1 + static_cast<int>(random.Below(position, most));
    };
    Scenario scenario = Plain(1 + upto(0, 6), upto(1, 9), upto(2, 40));
    scenario.seed = seed;
    scenario.layout.credit = upto(3, 8);
    scenario.layout.pause_every = upto(4, 12) - 1;
    for (int64_t batch = 0; batch < scenario.layout.batches; ++batch) {
      if (upto(100 + batch, 10) == 1) scenario.job.poisoned.insert(batch);
      if (upto(200 + batch, 10) == 1) scenario.job.weightless.insert(batch);
    }
    CAPTURE(seed);
    CheckEqualToOneWorker(scenario);
  }
}

TEST_CASE("64 batches per update on 2 workers pass through a credit of 1") {
  for (int seed = 0; seed < Seeds(20); ++seed) {
    Scenario scenario = Plain(2, 64, 200);
    scenario.seed = seed;
    scenario.layout.credit = 1;
    CAPTURE(seed);
    CHECK(CheckEqualToOneWorker(scenario).credits_sent > 0);
  }
}

TEST_CASE("Workers that own nothing still compute their batches") {
  Scenario scenario = Plain(56, 56, 112);
  scenario.seed = 3;
  const ShardPlan plan(scenario.job.model.params(), 56, kSimulatedLimits);
  REQUIRE(plan.owners().size() < 56);
  CheckEqualToOneWorker(scenario);
}

TEST_CASE("With one batch per worker, an update needs no credit message") {
  CHECK(CheckEqualToOneWorker(Plain(4, 4, 40)).credits_sent == 0);
}

TEST_CASE("A gradient or seal that arrives twice counts once") {
  for (int seed = 0; seed < Seeds(20); ++seed) {
    Scenario scenario = Plain(3, 5, 30);
    scenario.seed = seed;
    scenario.duplicates = 0.3;
    CAPTURE(seed);
    const Outcome outcome = CheckEqualToOneWorker(scenario);
    CHECK(outcome.duplicates_sent > 0);
    CHECK(outcome.duplicates_dropped == outcome.duplicates_sent);
  }
}

TEST_CASE("Pauses fall on the first update boundary at or after each multiple") {
  Scenario scenario = Plain(2, 4, 27);
  scenario.layout.pause_every = 10;
  // After 12, 20 and all 27 batches.
  CHECK(Unwrap(Simulate(scenario)).pause_versions == std::vector<int64_t>{3, 5, 7});
}

TEST_CASE("Only an unbroken run of non-finite batches halts the job") {
  Scenario scenario = Plain(3, 2, 20);
  scenario.layout.max_nonfinite_run = 3;
  scenario.job.poisoned = {4, 5, 7, 8};
  CheckEqualToOneWorker(scenario);
  scenario.job.poisoned.insert(9);
  CheckError(Simulate(scenario), absl::StatusCode::kOutOfRange,
             "3 batches in a row, up to batch 9");
}

TEST_CASE("The simulator notices a broken protocol") {
  Scenario scenario = Plain(2, 8, 32);
  scenario.layout.credit = 1;

  SECTION("lost credit") {
    scenario.tamper = [](Message& message) {
      return !std::holds_alternative<Credit>(message.body);
    };
    CheckError(Simulate(scenario), absl::StatusCode::kInternal, "deadlock");
  }
  SECTION("credit that is not the owner's to give") {
    scenario.tamper = [](Message& message) {
      if (auto* credit = std::get_if<Credit>(&message.body)) credit->summed += 8;
      return true;
    };
    CHECK(absl::IsInternal(Simulate(scenario).status()));
  }
  SECTION("owners that are told different things") {
    scenario.tamper = [](Message& message) {
      if (auto* seal = std::get_if<Seal>(&message.body)) seal->finite = seal->batch != 5;
      return true;
    };
    CheckError(Simulate(scenario), absl::StatusCode::kInternal, "disagree");
  }
}

}  // namespace
}  // namespace peertrain::test
