#include "corpus/corpus.h"

#include <random>

#include "corpus/scorer.h"
#include "formats/docbin_builder.h"
#include "formats/prediction_writer.h"
#include "formats/text_reader.h"
#include "io/files.h"
#include "io/zlib_stream.h"
#include "support/scratch_dir.h"
#include "support/test.h"
#include "text/rules.h"

namespace peertrain::trainer {
namespace {

using test::CheckBadInput;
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

  TokenizedText Cut(const std::string& text) { return {text, Unwrap(tokenizer.Tokenize(text))}; }

  absl::StatusOr<Strings> Texts(const std::string& path) {
    auto reader = TextReader::Open(path, tokenizer);
    if (!reader.ok()) return reader.status();
    Strings texts;
    while (true) {
      const auto doc = (*reader)->Next();
      if (!doc.ok()) return doc.status();
      if (!*doc) return texts;
      texts.push_back((*doc)->text);
    }
  }

  // A DocBin of "Ada met Bo" over and over, with one entity.
  std::string Build(int docs, Entity entity = {0, 1, 0}) {
    DocBinBuilder builder({"PER"});
    const TokenizedText doc = Cut("Ada met Bo");
    for (int i = 0; i < docs; ++i) builder.Add(doc, {&entity, 1}).IgnoreError();
    return builder.Serialize();
  }
};

std::string MovesOf(const Doc& doc) {
  std::string moves;
  for (const Tag tag : doc.gold) moves += "-BILUO"[static_cast<int>(tag.move)];
  return moves;
}

std::string Unpack(const std::string& path) {
  std::string bytes;
  REQUIRE_OK(Unwrap(ZlibReader::Open(path))->Read(4 << 20, bytes));
  return bytes;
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
  CHECK(ScoresToJson(counts, labels).find(R"("ents_f":null)") != std::string::npos);
  // "York" overlaps the file's "York.", and "maybe" has no tag.
  ScoreDoc(corpus.references[0], std::vector<Entity>{{1, 2, kPer}, {2, 4, kLoc}, {5, 6, kLoc}},
           counts);
  ScoreDoc(corpus.references[3], std::vector<Entity>{{0, 1, kPer}}, counts);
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

TEST_CASE_METHOD(Fixture, "TextToken tables of any size are read alike") {
  const int docs = GENERATE(0, 1, 1000, 3600, 10'000);
  const Corpus corpus = Unwrap(Read(dir.Write("a.spacy", Build(docs))));
  CHECK(corpus.docs.size() == docs);
  CHECK(std::all_of(corpus.docs.begin(), corpus.docs.end(), [](const Doc& doc) {
    return doc.words == std::vector<WordId>{0, 1, 2} && MovesOf(doc) == "UOO";
  }));
}

TEST_CASE_METHOD(Fixture, "What is not a whole DocBin is refused, with the cause") {
  const std::string good = Build(10'000);
  CheckBadInput(Read(dir / "none.spacy"), "none.spacy: No such file");
  CheckBadInput(Read(dir / ""), "has no .spacy files");
  CheckBadInput(Read(dir.Write("a.spacy", "")), "empty");
  CheckBadInput(Read(dir.Write("a.spacy", "{\"text\": \"\"}")), "another format");
  CheckBadInput(Read(dir.Write("a.spacy", good.substr(0, good.size() - 1))), "truncated");
  CheckBadInput(Read(dir.Write("a.spacy", good + good)), "more follows");
  CheckBadInput(Read(dir.Write("a.spacy", ZlibCompress("\xDD\xFF\xFF\xFF\xFF"))), "malformed");
  CheckBadInput(Read(dir.Write("a.spacy", ZlibCompress(std::string(1 << 20, '\x91')))),
                "malformed");

  std::string bytes = Unpack(dir.Write("a.spacy", good));
  CheckBadInput(Read(dir.Write("a.spacy", ZlibCompress(bytes.substr(0, 400'000)))), "truncated");
  constexpr size_t kRow = 24;
  bytes[bytes.find("tokens") + 11 + 5 * kRow + 8] = 1;  // ENT_IOB of the sixth token: inside.
  CheckBadInput(Read(dir.Write("a.spacy", ZlibCompress(bytes))),
                "a.spacy, document 2: token 3, \"Bo\", is inside an entity that never began");
}

TEST_CASE_METHOD(Fixture, "A DocBin with changed bytes is read or refused, and never crashes") {
  const std::string good = Unpack(kAwkward);
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string bytes = good;
    for (int i = 0; i < 3; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
    const auto corpus = Read(dir.Write("a.spacy", ZlibCompress(bytes)), {.max_length = round % 7});
    if (corpus.ok()) continue;
    CheckBadInput(corpus, "a.spacy");
    ++refused;
  }
  CHECK(refused > 100);
}

TEST_CASE_METHOD(Fixture, "Text has a document per line, however lines end") {
  const std::string bytes = GENERATE("a b\n\né\n", "a b\n\né",
                                     "\xEF\xBB\xBF"
                                     "a b\r\n\r\né\r\n",
                                     "a b\r\ré\r");
  CHECK(Unwrap(Texts(dir.Write("in.txt", bytes))) == Strings{"a b", "", "é"});
}

TEST_CASE_METHOD(Fixture, "JSON lines are known by their name or their first record") {
  const std::string bytes = "{\"id\": 1, \"text\": \"a\\n\\u00e9\"}\r\n \n{\"text\": \"\"}";
  CHECK(Unwrap(Texts(dir.Write(GENERATE("in.JSONL", "in"), bytes))) == Strings{"a\né", ""});
}

TEST_CASE_METHOD(Fixture, "Unreadable text is refused with its line") {
  CheckBadInput(Texts(dir.Write("in.txt", "a\r\ncaf\xE9\r\n")), "line 2: it is not valid UTF-8");
  CheckBadInput(Texts(dir.Write("in.txt", {"\xFF\xFEx\0", 4})), "line 1: the file is in UTF-16");
  CheckBadInput(Texts(dir.Write("in.txt", {"x\0y\0", 4})), "zero byte");
  CheckBadInput(Texts(dir.Write("in.jsonl", "\n{\"text\": ")), "line 2: it is not valid JSON");
  CheckBadInput(Texts(dir.Write("in.json", "[\n]")), "JSON array");
  CheckBadInput(Texts(dir.Write("in.jsonl", "{}")), "no \"text\"");
  CheckBadInput(Texts(dir.Write("in.jsonl", "{\"text\": 1}")), "not a string");
  CheckBadInput(Texts(dir.Write("in.csv", "id,text")), "is a table");
}

TEST_CASE_METHOD(Fixture, "Predictions appear only when finished, with offsets in characters") {
  const std::string path = dir.Write("out.jsonl", "old");
  const auto writer = Unwrap(PredictionWriter::Open(path, {"LOC"}));
  REQUIRE_OK(writer->Add(Cut("👩 São Tomé, 東京"), std::vector<Entity>{{1, 3, 0}, {4, 5, 0}}));
  CHECK(Unwrap(ReadFile(path)) == "old");
  REQUIRE_OK(writer->Finish());
  CHECK(
      Unwrap(ReadFile(path)) ==
      R"({"text":"👩 São Tomé, 東京","ents":[{"start":2,"end":10,"label":"LOC","text":"São Tomé"},)"
      R"({"start":12,"end":14,"label":"LOC","text":"東京"}]})"
      "\n");

  Unwrap(PredictionWriter::Open(dir / "abandoned.spacy", {}));
  CHECK(dir.List() == std::set<std::string>{"out.jsonl"});
  CheckBadInput(PredictionWriter::Open(dir / "out.csv", {}), ".jsonl or .spacy");
  CheckBadInput(PredictionWriter::Open(dir / "none/out.jsonl", {}), "cannot write");
}

}  // namespace
}  // namespace peertrain::trainer
