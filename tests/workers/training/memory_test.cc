#include <numeric>

#include "support/test.h"
#include "training/memory_bound.h"
#include "training/micro_batches.h"
#include "training/pieces.h"

namespace peertrain::trainer {
namespace {

TrainingConfig WithBatchesOf(double words) {
  const Series rising = [words](int64_t step) { return std::min(words, 10.0 + step); };
  return {.batcher = {.size = rising, .tolerance = 0.2}};
}

std::pair<int, int> Bounds(const TrainingConfig& training, int64_t corpus_words, int quorum = 1) {
  const PieceRule rule = ChoosePieceRule(training, corpus_words, quorum);
  return {rule.most_whole, rule.most_in_piece};
}

StoredCorpus CorpusOf(const std::vector<int32_t>& lengths) {
  StoredCorpus corpus;
  for (const int32_t length : lengths) {
    Doc doc{.words = std::vector<WordId>(length)};
    std::iota(doc.words.begin(), doc.words.end(), corpus.words);
    corpus.words += length;
    REQUIRE_OK(corpus.docs.Add(doc, std::vector(length, Seam::kInSentence), {}));
  }
  return corpus;
}

TEST_CASE("A size needs a unit, and counts in powers of 1024") {
  CHECK(ParseMemorySize(GENERATE("512M", "512m", "512MB", "512MiB", "0.5G", "524288k")) == 1 << 29);
  CHECK_FALSE(ParseMemorySize(GENERATE("", "512", "512B", "M", "0M", "-1G", "nanG", "1e9T", "1X")));
  CHECK(FormatMemorySize((1 << 29) + 1) == "513M");
}

TEST_CASE("A bound shortens a CPU's passes, unless their size is given") {
  CHECK(PassRows({.bytes_per_row = 16384}) == 0);
  CHECK(PassRows({.max_memory = 1 << 27, .bytes_per_row = 16384}) == 2048);
  CHECK(PassRows({.max_memory = 1 << 30, .bytes_per_row = 16384}) == 4096);
  CHECK(PassRows({.max_memory = 1 << 27, .micro_batch = 9000, .bytes_per_row = 16384}) == 9000);
  CHECK(PassRows({.max_memory = 1 << 27, .bytes_per_row = 16384, .on_gpu = true}) == 0);
}

TEST_CASE("A document is cut when it is very long, starves workers, or would be dropped") {
  TrainingConfig training = WithBatchesOf(1000);
  CHECK(Bounds(training, 1'000'000, 8) == std::pair(10'000, 1000));
  CHECK(Bounds(training, 8000, 4) == std::pair(2000, 1000));
  CHECK(Bounds(training, 8000, 64) == std::pair(1200, 1000));
  CHECK(Bounds(WithBatchesOf(50'000), 1'000'000) == std::pair(60'000, 10'000));
  training.batcher.discard_oversize = true;
  CHECK(Bounds(training, 1'000'000) == std::pair(1200, 1000));
  training.train.options.max_length = 300;
  CHECK(Bounds(training, 1'000'000) == std::pair(299, 299));
  training.train.options.gold_preproc = true;
  CHECK(Bounds(training, 1'000'000) == std::pair(1200, 1000));
}

TEST_CASE("Passes hold every word of a batch once, and never outgrow what was reserved") {
  const StoredCorpus corpus = CorpusOf({3, 2500, 248, 249, 700, 1});
  const Pieces pieces =
      test::Unwrap(CutIntoPieces(corpus, {.most_whole = 1200, .most_in_piece = 1000}));
  CHECK(pieces.lengths == std::vector<int32_t>{3, 834, 833, 833, 248, 249, 700, 1});
  CHECK((pieces.cut_docs == 1 && pieces.cut_pieces == 3));

  constexpr int kMargin = 4;
  BatchPlan plan(pieces.lengths, {.batcher = {.size = [](int64_t) { return 1e4; }}});
  const PassSizes sizes = SizePasses(plan, pieces, kMargin, GENERATE(0, 1, 300, 845, 9000), false);
  std::vector<Doc> docs;
  for (const Piece piece : pieces.all) REQUIRE_OK(ReadForPasses(corpus.docs, piece, sizes, docs));
  std::vector<int32_t> lengths;
  std::vector<WordId> own;
  for (const Doc& doc : docs) {
    lengths.push_back(static_cast<int32_t>(doc.words.size()));
    own.insert(own.end(), doc.words.begin() + doc.context_before,
               doc.words.end() - doc.context_after);
  }
  std::vector<WordId> all(corpus.words);
  std::iota(all.begin(), all.end(), 0);
  CHECK(own == all);

  DocIndices batch(docs.size());
  std::iota(batch.begin(), batch.end(), 0);
  for (const DocIndices& pass : CutPasses({batch}, lengths, sizes)) {
    int64_t rows = kMargin;
    for (const int32_t doc : pass) rows += lengths[doc] + kMargin;
    CHECK(rows <= sizes.largest);
    CHECK((sizes.limit == 0 || rows <= std::max<int64_t>(sizes.limit, 256)));
  }
}

}  // namespace
}  // namespace peertrain::trainer
