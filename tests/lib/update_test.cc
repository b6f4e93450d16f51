// Whole jobs against a serial reference that shares no arithmetic with the library.

#include "lib/toy_training.h"
#include "support/test.h"

namespace peertrain::test {
namespace {

// Large enough to be cut into chunks for every worker.
ToyJob LargeJob(bool row_transport = true) { return AwkwardJob(/*scale=*/150, row_transport); }

TEST_CASE("Updates on three workers match a serial reference") {
  const Settings settings =
      GENERATE(Settings{.adam = false}, Settings{.adam = false, .clip_norm = 50, .l2 = 0.2},
               Settings{}, Settings{.clip_norm = 50, .weight_decay = 0.3}, Settings{.l2 = 0.2});
  const ToyJob job = LargeJob();
  CheckAgainstSerialReference(Train(job, settings, 3)[0], job, settings);
}

TEST_CASE("Any number of workers gives the same bits, on every one of them") {
  const Settings settings{.clip_norm = 50, .weight_decay = 0.3};
  const Trained alone = Train(LargeJob(), settings, 1)[0];
  REQUIRE(alone.sha256.size() == 64);
  CHECK(Train(LargeJob(), {.clip_norm = 49}, 1)[0].sha256 != alone.sha256);
  for (const int workers : {2, 3, 4, 6}) {
    for (const Trained& trained : Train(LargeJob(), settings, workers)) {
      CAPTURE(workers);
      CHECK(trained.sha256 == alone.sha256);
      CHECK(trained.stats.loss == alone.stats.loss);
      CHECK(trained.own_batches >= kToyBatches / workers);
    }
  }
}

TEST_CASE("Row transport changes what travels, not what is learned") {
  CHECK(Train(LargeJob(true), {}, 2)[0].sha256 == Train(LargeJob(false), {}, 2)[0].sha256);
}

TEST_CASE("The cosine schedule warms up, halves midway and ends at zero") {
  const Schedule rate = Schedule::WarmupCosine(2, 10, 30);
  CHECK(rate(5) == 1);
  CHECK(rate(10) == 2);
  CHECK(rate(20) == Approx(1));
  CHECK(rate(99) == 0);
}

}  // namespace
}  // namespace peertrain::test
