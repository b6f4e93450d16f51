#include "corpus/doc_store.h"

#include <random>

#include "given_docs.h"
#include "scratch_variable.h"
#include "support/scratch_dir.h"

namespace peertrain::trainer {
namespace {

using Ranges = std::vector<TokenRange>;
using test::Unwrap;

// "S" starts a sentence, and "-" goes on with an entity.
std::vector<Seam> SeamsOf(std::string_view marks) {
  std::vector<Seam> seams;
  for (const char mark : marks) {
    seams.push_back(mark == 'S'   ? Seam::kBetweenSentences
                    : mark == '-' ? Seam::kInEntity
                                  : Seam::kInSentence);
  }
  return seams;
}

// With every kind of annotation or none, and now and then tokens that the tokenizer would join.
AnnotatedDoc RandomDoc(std::mt19937& random) {
  std::string marked = "w";
  for (int left = random() % 900; left > 0; --left) {
    marked += (random() % 400 == 0 ? "|w" : " w") + std::to_string(random() % 50);
  }
  AnnotatedDoc doc = DocOf(marked);
  if (random() % 5 == 0) return doc;
  for (int32_t i = 0; i < std::ssize(doc.iob); ++i) {
    doc.tags.push_back(std::to_string(random() % 9));
    if (i == 0 || random() % 20 == 0) doc.sentence_starts.push_back(i);
    doc.iob[i] = random() % 30 == 0 ? Iob::kMissing : Iob::kOutside;
    if (i % 7 != 3) continue;
    const int32_t start = i - static_cast<int32_t>(random() % 4);
    doc.entities.push_back({{start, i + 1}, "E" + std::to_string(random() % 3)});
    std::fill(&doc.iob[start], &doc.iob[i] + 1, Iob::kInside);
    doc.iob[start] = Iob::kBegin;
  }
  doc.categories = {{"a", 1}, {"b", 0.25f}};
  doc.lists_all_categories = random() % 2 == 0;
  return doc;
}

struct StoreFixture : GivenCorpus {
  static constexpr CorpusOptions kAll = {.classes = {true, false, true}, .categories = true};

  StoreFixture() {
    std::mt19937 random(3);
    for (int i = 0; i < 200; ++i) given.push_back(RandomDoc(random));
  }

  absl::StatusOr<StoredCorpus> Store(const StoreOptions& store) {
    GivenDocs reader(given);
    return StoreCorpus(reader, kAll, store, tokenizer, lexicon, labels);
  }

  std::vector<AnnotatedDoc> given;
};

TEST_CASE("A cut prefers a sentence's start, and spares entities") {
  CHECK(CutAtSeams(SeamsOf("S....."), 6) == Ranges{{0, 6}});
  CHECK(CutAtSeams(SeamsOf("S......."), 7) == Ranges{{0, 4}, {4, 8}});
  CHECK(CutAtSeams(SeamsOf("S.....S."), 7) == Ranges{{0, 6}, {6, 8}});
  CHECK(CutAtSeams(SeamsOf("SS......"), 7) == Ranges{{0, 4}, {4, 8}});
  CHECK(CutAtSeams(SeamsOf("S..---.."), 5) == Ranges{{0, 2}, {2, 6}, {6, 8}});
  CHECK(CutAtSeams(SeamsOf("S.-----."), 3) == Ranges{{0, 1}, {1, 7}, {7, 8}});
  CHECK(CutAtSeams(SeamsOf("S---"), 1) == Ranges{{0, 4}});
}

TEST_CASE("Sentences are guessed only where none are marked") {
  const TokenizedText doc = DocOf("a . b St . c").source;
  std::vector<Tag> gold(6);
  gold[3].move = Move::kBegin;
  gold[4].move = Move::kIn;
  gold[5].move = Move::kLast;
  CHECK(FindSeams(doc.text, doc.tokens, gold, {}) == SeamsOf("..S.--"));
  CHECK(FindSeams(doc.text, doc.tokens, {}, std::vector{0, 1}) == SeamsOf("SS...."));
}

TEST_CASE_METHOD(StoreFixture, "A stored corpus is the one in memory, wherever it lies") {
  const Corpus expected = Read(given, kAll);
  const int64_t memory = GENERATE(int64_t{0}, int64_t{600'000}, INT64_MAX);
  const StoredCorpus stored = Unwrap(Store({.memory_bytes = memory}));
  CHECK(stored.docs.bytes().folder().empty() == (memory == INT64_MAX));
  CHECK(stored.digest == expected.digest);

  size_t index = 0;
  std::vector<int64_t> counts(lexicon.table().size());
  REQUIRE_OK(stored.docs.ForEach([&](const Doc& doc) {
    const Doc& same = expected.docs.at(index);
    CHECK((doc.words == same.words && doc.gold == same.gold && doc.classes == same.classes));
    CHECK(doc.categories == same.categories);
    CHECK(doc.lists_all_categories == same.lists_all_categories);
    CHECK(Unwrap(stored.docs.ReadReference(index)) == expected.references[index]);
    for (const WordId word : doc.words) ++counts[word];
    ++index;
  }));
  CHECK(index == given.size());
  CHECK(stored.word_counts == counts);
}

TEST_CASE_METHOD(StoreFixture, "Pieces hold each word's annotation once, and their context none") {
  const int32_t most = GENERATE(1, 5, 100);
  constexpr int32_t kContext = 4;
  given.resize(20);
  const StoredCorpus stored = Unwrap(Store({.references = false}));
  for (int64_t index = 0; index < stored.docs.size(); ++index) {
    const Doc whole = Unwrap(stored.docs.Read(stored.docs.Whole(index), kContext));
    const auto size = static_cast<int32_t>(whole.words.size());
    int32_t covered = 0;
    bool right = true;
    for (const Piece piece : Unwrap(stored.docs.Cut(stored.docs.Whole(index), most))) {
      const Doc doc = Unwrap(stored.docs.Read(piece, kContext));
      const Move first = whole.gold[covered].move;
      right &= piece.words.start == covered && first != Move::kIn && first != Move::kLast &&
               piece.size() <= std::max(most, stored.longest_entity) &&
               doc.context_before == std::min(kContext, covered) &&
               doc.context_after == std::min(kContext, size - piece.words.end) &&
               doc.words.size() == doc.context_before + piece.size() + doc.context_after &&
               doc.categories == whole.categories;
      for (int32_t i = 0; i < std::ssize(doc.words); ++i) {
        const int32_t at = covered - doc.context_before + i;
        const bool own = at >= covered && at < piece.words.end;
        const std::vector<int16_t>& tags = whole.classes[kTagTask];
        right &= doc.words[i] == whole.words[at] && doc.gold[i] == (own ? whole.gold[at] : Tag{}) &&
                 (tags.empty() || doc.classes[kTagTask][i] == (own ? tags[at] : kNoLabel));
      }
      covered = piece.words.end;
    }
    CHECK(right);
    CHECK(covered == size);
  }
}

TEST_CASE_METHOD(StoreFixture, "A scratch file has no name, and a bad folder is named") {
  const test::ScratchDir dir;
  const ScratchVariable usable(dir / "");
  const StoredCorpus stored = Unwrap(Store({.memory_bytes = 0}));
  CHECK(dir.List().empty());

  const ScratchVariable absent(dir / "absent");
  CHECK(Store({}).ok());
  const absl::Status status = Store({.memory_bytes = 0}).status();
  CHECK(absl::IsResourceExhausted(status));
  CHECK(std::string(status.message()).find("absent: No such file") != std::string::npos);
}

}  // namespace
}  // namespace peertrain::trainer
