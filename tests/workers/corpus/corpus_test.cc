#include "corpus/corpus.h"

#include "corpus/scorer.h"
#include "formats/doc_writer.h"
#include "formats/predicted_doc.h"
#include "io/files.h"
#include "support/scratch_dir.h"
#include "support/test.h"
#include "text/rules.h"

namespace peertrain::trainer {
namespace {

using test::Unwrap;
using Strings = std::vector<std::string>;

// Its documents are in make_awkward.py.
constexpr char kAwkward[] = PEERTRAIN_SOURCE_DIR "/tests/data/awkward.spacy";

struct Fixture {
  test::ScratchDir dir;
  Tokenizer tokenizer = Unwrap(Tokenizer::Create(SerializeRules(BuiltInRules("en")), "test"));
  Lexicon lexicon = Unwrap(Lexicon::Create({"ORTH"}));
  Labels all_labels;
  Strings& labels = all_labels.entities;

  absl::StatusOr<Corpus> Read(const std::string& path, const CorpusOptions& options = {}) {
    return ReadCorpus(path, options, tokenizer, lexicon, all_labels);
  }

  // A DocBin of "Ada met Bo" over and over, with one entity.
  std::string Build(int docs, Entity entity = {0, 1, 0}) {
    AnnotatedDoc doc = {.source = {"Ada met Bo", {{0, 3}, {4, 7}, {8, 10}}}};
    SetPrediction({.entities = {entity}}, {.entities = {"PER"}}, /*finds_entities=*/true, doc);
    const auto writer = Unwrap(DocWriter::Open(dir / "built.spacy"));
    for (int i = 0; i < docs; ++i) REQUIRE_OK(writer->Add(doc));
    REQUIRE_OK(writer->Finish());
    return Unwrap(ReadFile(dir / "built.spacy"));
  }
};

std::string MovesOf(const Doc& doc) {
  std::string moves;
  for (const Tag tag : doc.gold) moves += "-BILUO"[static_cast<int>(tag.move)];
  return moves;
}

TEST_CASE_METHOD(Fixture, "Gold tags move to the tokenizer's tokens, and losses are counted") {
  labels = {"LOC"};
  const Corpus corpus = Unwrap(Read(kAwkward));
  REQUIRE(corpus.docs.size() == 5);
  CHECK(MovesOf(corpus.docs[0]) == "UOBIL-");
  CHECK(MovesOf(corpus.docs[1]) == "-O");
  CHECK(MovesOf(corpus.docs[2]) == "O-O");
  CHECK(MovesOf(corpus.docs[3]) == "--");
  CHECK(corpus.words == 22);
  CHECK(labels == Strings{"LOC", "PER"});
  CHECK(corpus.label_entities == std::vector<int64_t>{3, 2});
  CHECK(corpus.label_tokens == std::vector<int64_t>{6, 2});
  CHECK(corpus.losses.Describe() ==
        Strings{"1 entity lost: not lined up with the tokenizer's tokens",
                "1 entity lost: starting on whitespace", "1 document skipped: empty",
                "1 document without entity annotation"});
}

TEST_CASE_METHOD(Fixture, "A document of max_length tokens is split into sentences, or kept") {
  const Corpus corpus = Unwrap(Read(kAwkward, {.max_length = 5}));
  REQUIRE(corpus.docs.size() == 7);
  CHECK(corpus.words == 22);
  CHECK(MovesOf(corpus.docs[4]) == "O-");
  CHECK(MovesOf(corpus.docs[5]) == "-O");
  CHECK(corpus.losses.overlong_parts == 2);
  CHECK(corpus.losses.split_docs == 1);
  CHECK(corpus.losses.split_entities == 1);
}

TEST_CASE_METHOD(Fixture, "Predictions are scored in the file's tokens") {
  const Corpus corpus = Unwrap(Read(kAwkward));
  constexpr int16_t kPer = 0, kLoc = 1;
  std::vector<MatchCounts> counts(2);
  const Labels none;
  const WordTable no_words;
  Scorer idle({.heads = {HeadSpec()}}, none, no_words);
  CHECK(Unwrap(idle.Finish()).ToJson().find(R"("ents_f":null)") != std::string::npos);
  // "York" overlaps the file's "York.", and "maybe" has no tag.
  ScoreEntities(corpus.references[0], std::vector<Entity>{{1, 2, kPer}, {2, 4, kLoc}, {5, 6, kLoc}},
                counts);
  ScoreEntities(corpus.references[3], std::vector<Entity>{{0, 1, kPer}}, counts);
  CHECK(counts[kPer] == MatchCounts{.fp = 1, .fn = 1});
  CHECK(counts[kLoc] == MatchCounts{.tp = 1});
  CHECK(Total(counts).f_score() == 0.5);
}

TEST_CASE_METHOD(Fixture, "The digest follows the content, not the path") {
  const uint64_t digest = Unwrap(Read(dir.Write("a.spacy", Build(2)))).digest;
  CHECK(Unwrap(Read(dir.Write("b.spacy", Build(2)))).digest == digest);
  CHECK(Unwrap(Read(dir.Write("b.spacy", Build(3)))).digest != digest);
  CHECK(Unwrap(Read(dir.Write("b.spacy", Build(2, {2, 3, 0})))).digest != digest);
}

}  // namespace
}  // namespace peertrain::trainer
