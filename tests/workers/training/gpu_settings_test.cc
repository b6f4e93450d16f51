#include <vector>

#include "support/test.h"
#include "training/gpu_advice.h"
#include "training/micro_batches.h"

namespace peertrain::trainer {
namespace {

using Passes = std::vector<DocIndices>;

PassSizes Size(const std::vector<int32_t>& lengths, double batch, int64_t wanted, bool on_gpu) {
  const BatcherConfig batcher{.size = [batch](int64_t) { return batch; }};
  BatchPlan plan(lengths, {.batcher = batcher});
  return SizePasses(plan, {.lengths = lengths}, 4, wanted, on_gpu);
}

TEST_CASE("A GPU's passes hold the first epoch's batches, within bounds") {
  const std::vector<int32_t> lengths(5000, 100);
  CHECK(Size(lengths, 1000, 0, true).largest == 16384);
  CHECK(Size(lengths, 1000, 0, true).mean_batch_words == 1000);
  CHECK(Size(lengths, 50000, 0, true).largest_batch == 52004);
  CHECK(Size(lengths, 50000, 0, true).largest == 57344);
  CHECK(Size(lengths, 400000, 0, true).largest == 131072);
  CHECK(Size(lengths, 400000, 300, true).largest == 300);
  CHECK(Size(lengths, 400000, 0, false).limit == 0);
}

TEST_CASE("No more is reserved than the corpus, and enough for a document that is not cut") {
  CHECK(Size({10, 20}, 1000, 0, true).largest == 42);
  CHECK(Size({10, 900, 20}, 1000, 300, true).largest == 300);
  CHECK(Size({10, 200, 20}, 1000, 50, true).largest == 208);
}

TEST_CASE("Passes are filled in order, and a long document goes alone") {
  const std::vector<int32_t> lengths = {4, 4, 5, 30, 1, 1};
  const Passes parts = {{0, 1, 2, 3, 4}, {5}};
  CHECK(CutPasses(parts, lengths, {.margin = 1, .limit = 11}) ==
        Passes{{0, 1}, {2}, {3}, {4}, {5}});
  CHECK(CutPasses({{0, 1}}, lengths, {.margin = 1, .limit = 10}) == Passes{{0}, {1}});
  CHECK(CutPasses(parts, lengths, {.margin = 1}) == parts);
}

constexpr int64_t kCorpusWords = 10'000'000;

// All that is said over many batches, of which the first are slow.
std::vector<std::string> Said(GpuAdvice advice, const BatchTimes& times) {
  std::vector<std::string> said = {advice.AtStart(times.words)};
  for (int batch = 0; batch < 100; ++batch) {
    said.push_back(advice.AfterBatch(batch < 10 ? BatchTimes{.wait = 5, .compute = 1} : times));
  }
  std::erase(said, "");
  return said;
}

void CheckSaidOnce(const std::vector<std::string>& said, const std::string& cause,
                   const std::string& size) {
  REQUIRE(said.size() == 1);
  INFO(said[0]);
  CHECK(said[0].find(cause) != std::string::npos);
  CHECK(said[0].find("--training.batcher.size " + size + " ") != std::string::npos);
}

TEST_CASE("Advice names what slows the GPUs and the size that mends it, once") {
  SECTION("none when all is well") {
    CHECK(
        Said({4, kCorpusWords, 1}, {.words = 40000, .wait = 0.001, .compute = 0.004, .busy = 0.003})
            .empty());
  }
  SECTION("small batches, in the batcher's own unit") {
    const BatchTimes times{.words = 260, .compute = 0.001, .busy = 0.0001};
    CheckSaidOnce(Said({1, kCorpusWords, 1}, times), "about 260 words", "10000");
    CheckSaidOnce(Said({2, kCorpusWords, 1}, times), "about 260 words", "100000");
    CheckSaidOnce(Said({1, kCorpusWords, 26}, times), "about 260 words", "400");
  }
  SECTION("a corpus that is too small for several workers") {
    const std::vector<std::string> said = Said({2, 1'000'000, 1}, {.words = 260});
    REQUIRE(said.size() == 1);
    CHECK(said[0].ends_with("--workers 1"));
  }
  SECTION("an exchange that takes longer than computing") {
    const BatchTimes times{.words = 40000, .wait = 0.003, .compute = 0.002, .busy = 0.002};
    CheckSaidOnce(Said({2, kCorpusWords, 1}, times), "2.00 ms and then waits 3.00 ms", "300000");
  }
  SECTION("a GPU that waits for the host") {
    const BatchTimes times{.words = 8000, .wait = 0.003, .compute = 0.002, .busy = 0.001};
    CheckSaidOnce(Said({1, kCorpusWords, 1}, times), "only 20% of the time", "40000");
  }
}

}  // namespace
}  // namespace peertrain::trainer
