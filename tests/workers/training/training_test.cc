#include <algorithm>
#include <numeric>
#include <set>
#include <vector>

#include "peertrain/random.h"
#include "support/test.h"
#include "training/batch_plan.h"
#include "training/batcher.h"
#include "training/best_score.h"
#include "training/console.h"
#include "training/prediction_batches.h"

namespace peertrain::trainer {
namespace {

using Batches = std::vector<DocIndices>;
using Kind = BatcherConfig::Kind;

BatcherConfig Sized(double size, Kind kind = Kind::kWords) {
  return {.kind = kind, .size = [size](int64_t) { return size; }, .tolerance = 0.2, .buffer = 4};
}

Batches CutInOrder(const BatcherConfig& config, const std::vector<int32_t>& lengths) {
  std::vector<int32_t> order(lengths.size());
  std::iota(order.begin(), order.end(), 0);
  return Batcher(config, lengths).Cut(order);
}

// Like abstracts: mostly 100 to 400 words, and one in fifty up to three times that.
std::vector<int32_t> Lengths(int count) {
  const Random random(1);
  std::vector<int32_t> lengths(count);
  for (int i = 0; i < count; ++i) lengths[i] = (100 + random.Below(i, 300)) * (i % 50 == 0 ? 3 : 1);
  return lengths;
}

std::vector<PlannedBatch> Unroll(const std::vector<int32_t>& lengths, const PlanOptions& options) {
  BatchPlan plan(lengths, options);
  std::vector<PlannedBatch> batches;
  for (int64_t index = 0; index < plan.batches().value_or(0); ++index) {
    batches.push_back(plan.At(index));
  }
  return batches;
}

Batches DocsOf(const std::vector<PlannedBatch>& planned) {
  Batches batches;
  for (const PlannedBatch& batch : planned) batches.push_back(batch.docs);
  return batches;
}

TEST_CASE("batch_by_words fills to its target, and the tolerance opens the next batch") {
  BatcherConfig config = Sized(10);
  CHECK(CutInOrder(config, {5, 4, 2, 6, 13, 2, 2}) == Batches{{0, 1}, {4}, {2, 3, 5, 6}});
  CHECK(CutInOrder(config, {9, 3, 11}) == Batches{{0}, {1}, {2}});
  config.discard_oversize = true;
  CHECK(CutInOrder(config, {13, 12}) == Batches{{0}, {1}});
}

TEST_CASE("batch_by_sequence counts documents, on a schedule that runs across epochs") {
  const std::vector<int32_t> lengths(4, 7);
  const std::vector<int32_t> order = {0, 1, 2, 3};
  Batcher batcher({.kind = Kind::kSequence, .size = [](int64_t step) { return step + 1.5; }},
                  lengths);
  CHECK(batcher.Cut(order) == Batches{{0}, {1, 2}, {3}});
  CHECK(batcher.Cut(order) == Batches{{0, 1, 2, 3}});
}

TEST_CASE("batch_by_padded sorts a buffer, and bounds the longest times the count") {
  BatcherConfig config = Sized(10, Kind::kPadded);
  CHECK(CutInOrder(config, {6, 2, 11, 4, 1}) == Batches{{2}, {0}, {1, 3}, {4}});
}

TEST_CASE("Micro-batches are equal parts by length, and a remainder") {
  const std::vector<int32_t> lengths = {5, 1, 4, 2, 3};
  CHECK(MicroBatches({0, 1, 2, 3, 4}, lengths, 2) == Batches{{1, 3}, {4, 2}, {0}});
  CHECK(MicroBatches({0, 1}, lengths, 3) == Batches{{0, 1}});
}

TEST_CASE("K changes the order of a job's batches, but not the batches") {
  const std::vector<int32_t> lengths = Lengths(GENERATE(3, 501));
  PlanOptions options{.batcher = Sized(1000), .max_epochs = 3};
  const std::vector<PlannedBatch> serial = Unroll(lengths, options);
  std::vector<int> visits(lengths.size());
  for (const PlannedBatch& batch : serial) {
    for (const int32_t doc : batch.docs) ++visits[doc];
  }
  CHECK(visits == std::vector<int>(lengths.size(), 3));

  options.batches_per_update = GENERATE(2, 7, 64);
  const std::vector<PlannedBatch> grouped = Unroll(lengths, options);
  const Batches a = DocsOf(serial);
  const Batches b = DocsOf(grouped);
  CHECK(std::multiset(a.begin(), a.end()) == std::multiset(b.begin(), b.end()));
  CHECK(grouped.back().epoch == 3);
  CHECK(grouped.back().words_so_far == 3 * std::accumulate(lengths.begin(), lengths.end(), 0));
}

TEST_CASE("The batches of an update have near-equal words") {
  const int quorum = GENERATE(2, 4);
  const std::vector<PlannedBatch> batches = Unroll(
      Lengths(500),
      {.batcher = Sized(GENERATE(100, 1000)), .max_steps = 2000, .batches_per_update = quorum});
  // An update lasts as long as its longest batch.
  double words_waited_for = 0;
  for (size_t first = 0; first < batches.size(); first += quorum) {
    int64_t longest = 0;
    for (int i = 0; i < quorum; ++i) longest = std::max(longest, batches[first + i].words);
    words_waited_for += longest * quorum;
  }
  CHECK(batches.back().words_so_far / words_waited_for > 0.95);
}

TEST_CASE("A plan depends on the seed, and not on which batches a worker asks for") {
  const std::vector<int32_t> lengths = Lengths(40);
  PlanOptions options{.batcher = Sized(500), .max_steps = 300, .batches_per_update = 4};
  const Batches all = DocsOf(Unroll(lengths, options));
  BatchPlan plan(lengths, options);
  for (const int index : {2, 5, 130, 299, 17, 18}) {
    plan.ReleaseBefore(index);
    CHECK(plan.At(index).docs == all[index]);
  }
  options.seed = 1;
  CHECK(DocsOf(Unroll(lengths, options)) != all);
}

TEST_CASE("A plan goes back without planning the job again from its start") {
  const std::vector<int32_t> lengths = Lengths(9001);
  int64_t earliest_cut = 0;
  PlanOptions options{.batcher = Sized(0), .max_steps = 6000, .batches_per_update = 7};
  options.batcher.kind = BatcherConfig::Kind::kSequence;
  options.batcher.size = [&](int64_t step) {
    earliest_cut = std::min(earliest_cut, step);
    return 20 + step % 9;
  };
  const std::vector<PlannedBatch> all = Unroll(lengths, options);
  BatchPlan plan(lengths, options);
  for (int index = 5999; index > 0; index -= 333) {
    earliest_cut = index;
    plan.ReleaseBefore(index);
    const PlannedBatch* batch = &plan.At(index);
    CHECK(batch->docs == all[index].docs);
    CHECK(batch->words_so_far == all[index].words_so_far);
    CHECK(batch->epoch == all[index].epoch);
    CHECK((index == 5999 || index - earliest_cut < 2000));
  }
}

TEST_CASE("A job ends at the nearer of max_steps and max_epochs") {
  const std::vector<int32_t> lengths(10, 5);
  const auto length = [&](int64_t steps, int64_t epochs) {
    const PlanOptions options{.batcher = Sized(5), .max_steps = steps, .max_epochs = epochs};
    return BatchPlan(lengths, options).batches().value_or(-1);
  };
  CHECK(length(25, 0) == 25);
  CHECK(length(25, 2) == 20);
  CHECK(length(25, 1'000'000'000'000) == 25);
  CHECK(length(0, 3) == 30);
  CHECK(length(0, 0) == -1);
}

TEST_CASE("A job too long to count ahead still finds the end of its last epoch") {
  const std::vector<int32_t> lengths(1000, 1);
  BatchPlan plan(lengths, {.batcher = Sized(1000), .max_epochs = 2500});
  REQUIRE_FALSE(plan.batches().has_value());
  plan.At(2498);
  CHECK_FALSE(plan.PastLastEpoch(2499));
  plan.At(2499);
  CHECK(plan.PastLastEpoch(2500));
}

TEST_CASE("max_epochs = -1 shuffles as 0 does") {
  const std::vector<int32_t> lengths = Lengths(40);
  CHECK(DocsOf(Unroll(lengths, {.batcher = Sized(500), .max_steps = 50, .max_epochs = -1})) ==
        DocsOf(Unroll(lengths, {.batcher = Sized(500), .max_steps = 50})));
}

TEST_CASE("A tie gives a new best model but no new patience") {
  BestScore best;
  CHECK(best.Record(0, 100));
  CHECK(best.Record(0.5, 200));
  CHECK_FALSE(best.Record(0.4, 300));
  CHECK_FALSE(best.OutOfPatience(200, 300));
  CHECK(best.Record(0.5, 400));
  CHECK(best.batches == 400);
  CHECK(best.OutOfPatience(200, 400));
  CHECK_FALSE(best.OutOfPatience(0, 400));
}

TEST_CASE("The score is weighted, and one that is null counts as 0") {
  const Scores scores{.values = {{"ents_p", 1}, {"ents_r", 0.25}, {"tag_acc", NAN}}};
  CHECK(WeightedScore(scores, {{"ents_p", 0.25}, {"ents_r", 0.5}, {"tag_acc", 0.25}}) ==
        Approx(0.25 + 0.125));
}

TEST_CASE("Workers share the evaluation evenly, in the same batches for any number of them") {
  std::vector<Doc> docs;
  const std::vector<int32_t> lengths = Lengths(200);
  docs.reserve(lengths.size());
  for (const int32_t length : lengths) docs.push_back({.words = std::vector<WordId>(length)});
  const std::vector<PredictionBatch> batches = CutForPrediction(docs);
  std::multiset<std::vector<size_t>> expected;
  int64_t words = 0;
  for (const PredictionBatch& batch : batches) {
    CHECK((batch.words <= 1000 || batch.docs.size() == 1));
    expected.insert(batch.places);
    words += batch.words;
  }
  const int workers = GENERATE(1, 3);
  std::multiset<std::vector<size_t>> dealt;
  for (int rank = 0; rank < workers; ++rank) {
    int64_t share = 0;
    for (const DocRun& run : ShareOf(lengths, /*on_gpu=*/false, rank, workers)) {
      std::vector<size_t> places(run.end - run.begin);
      std::iota(places.begin(), places.end(), run.begin);
      dealt.insert(places);
      share += run.words;
    }
    CHECK(std::abs(share - words / workers) < 1000);
  }
  CHECK(dealt == expected);
}

TEST_CASE("Counts and times read as people write them") {
  CHECK(FormatCount(999) == "999");
  CHECK(FormatCount(1234567) == "1,234,567");
  CHECK(FormatCount(1, "word", "words") == "1 word");
  CHECK(FormatTime(67.9) == "1:07");
  CHECK(FormatTime(3723) == "1:02:03");
}

}  // namespace
}  // namespace peertrain::trainer
