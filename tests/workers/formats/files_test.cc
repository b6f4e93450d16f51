// Folders, encodings, plain text, DocBin and the writers.

#include "data_fixture.h"
#include "formats/predicted_doc.h"
#include "io/zlib_stream.h"

namespace peertrain::trainer {
namespace {

std::string Unpacked(const std::string& path) {
  return std::string(Inflate(Unwrap(ByteStream::Open(path)), path)->Peek(SIZE_MAX));
}

TEST_CASE_METHOD(DataFixture,
                 "A folder's files may differ in format, but .spacy files come alone") {
  CheckBadInput(ReadPath(dir / ""), "has no data files");
  CheckBadInput(ReadPath(dir / "none"), "none: No such file");
  std::filesystem::create_directory(dir / "a");
  dir.Write("b", "two B-X\n");
  dir.Write("a/z", R"({"text": "one"})");
  for (const char* name : {".hidden", "README.txt", "SOURCE.md"}) dir.Write(name, "no");
  const Docs docs = Unwrap(ReadPath(dir / ""));
  CHECK(Show(docs, kEntities) == Strings{"one?", "[two]X"});
  Written({docs[1]}, "c.spacy");
  CHECK(Show(Unwrap(ReadPath(dir / "")), kEntities) == Strings{"[two]X"});
  CHECK(flaws.unread_files.count == 2);
}

TEST_CASE_METHOD(DataFixture, "Text that resembles a format is still text") {
  const std::string line =
      GENERATE("x^2 + y^2", "[Enter Hamlet]", "[1] A note", "{a, b}", R"(["Hi," she said.])",
               "Read the text, content, and more", "text", "Vitamin B", "# Title", "a|b c|d");
  const Docs docs = Unwrap(Read(line + "\nAnd then some more\n"));
  REQUIRE(docs.size() == 2);
  CHECK(docs[0].source.text == line);
}

TEST_CASE_METHOD(DataFixture,
                 "Content wins over a name, which counts only where that shows nothing") {
  CHECK(Show(Unwrap(Read("a B-X\n", "a.jsonl")), kEntities) == Strings{"[a]X"});
  CheckBadInput(Read("<html>", "a.jsonl"), "line 1: \"<html>\" is no JSON record");
  CheckBadInput(Read("<html>", "a.spacy"), "it has another format");
  CheckBadInput(Read("<html>", "a.conllu"), "it has 1 column");
  CheckBadInput(Read("<html>", "a.iob"), "has no column 2");
  CheckBadInput(Read("a,b\n", "a.CSV.gz"), "is no header");
}

TEST_CASE_METHOD(DataFixture, "For predictions, every line and record is a document") {
  CHECK(Shows("a b\n \né", 0) == Strings{"a b", "é"});
  options.text_only = true;
  CHECK(Shows("a b\r\n\r\né", 0) == Strings{"a b", "", "é"});
  CHECK(Shows(R"({"text": "a b", "tokens": ["a b"], "spans": 1, "answer": "ignore"})") ==
        Strings{"a? b?"});
  CHECK(Shows("1\ta b\t_\tX\t_\t_\t0\t_\t_\t_") == Strings{"a? b?"});
  CHECK(Shows("a,b\tB-X") == Strings{"a,b?"});
}

TEST_CASE_METHOD(DataFixture, "Unreadable text is refused with its line") {
  CheckBadInput(Read("a\r\ncaf\xE9\r\n"), "line 2: it is not valid UTF-8");
  CheckBadInput(Read(std::string(400'000, '\n') + "\xF0\x9F"),
                "line 400001: it is not valid UTF-8");
  CheckBadInput(Read({"\xFF\xFEx\0\n\0\x3D\xD8", 8}), "line 2: it is not valid UTF-16");
  CheckBadInput(Read({"x\0y\0", 4}), "line 1: it has a zero byte");
  CheckBadInput(Read("PK\3\4"), "a zip archive or a spreadsheet");
}

TEST_CASE_METHOD(DataFixture, "What is not a whole DocBin is refused, with the cause") {
  const std::string good =
      Written(Docs(10'000, Unwrap(Read("Ada B-PER\nmet O\nBo O\n"))[0]), "good.spacy");
  CHECK(Unwrap(Read(good)).size() == 10'000);
  CHECK(Unwrap(Read(Written({}, "none.spacy"))).empty());
  CheckBadInput(Read("", "a.spacy"), "it is empty");
  CheckBadInput(Read(good.substr(0, good.size() - 1)), "truncated");
  CheckBadInput(Read(good + good), "more follows");
  CheckBadInput(Read(ZlibCompress("\xDF\xFF\xFF\xFF\xFF")), "malformed");
  CheckBadInput(Read(ZlibCompress("\x81\xA1x" + std::string(1 << 20, '\x91'))), "malformed");

  std::string bytes = Unpacked(dir / "good.spacy");
  CheckBadInput(Read(ZlibCompress(bytes.substr(0, 400'000))), "truncated");
  constexpr size_t kRow = 32;
  bytes[bytes.find("tokens") + 11 + 5 * kRow + 8] = 1;  // ENT_IOB of the sixth token: inside.
  CheckBadInput(Read(ZlibCompress(bytes)),
                "data, document 2: token 3, \"Bo\", is inside an entity that never began");
}

TEST_CASE_METHOD(DataFixture, "A DocBin with changed bytes is read soundly, or refused") {
  const std::string good = Unpacked(PEERTRAIN_SOURCE_DIR "/tests/data/awkward.spacy");
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 500; ++round) {
    std::string bytes = good;
    for (int i = 0; i < 3; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
    const auto docs = Read(ZlibCompress(bytes));
    if (docs.ok()) continue;
    CheckBadInput(docs, dir / "data");
    ++refused;
  }
  CHECK(refused > 50);
}

TEST_CASE_METHOD(DataFixture, "Missing tags stay missing when written, and zeros are written out") {
  const Docs docs = Unwrap(Read("a -\nb B-X\nc O\nd -\n-DOCSTART-\ne -\n"));
  CHECK(Shows(Written(docs, GENERATE("a.spacy", "a.jsonl")), kEntities) ==
        Strings{"a? [b]X c d?", "e?"});
  const Docs rows = Unwrap(Read("text,label\na,x\nb,\nc,y\n"));
  CHECK(Shows(Written(rows, "b.spacy"), kCats) == Strings{"a x=1 y=0", "b", "c x=0 y=1"});
  CHECK(Shows(Written(rows, "b.jsonl"), kCats) == Show(rows, kCats));
}

TEST_CASE_METHOD(DataFixture, "Predictions appear only when finished, with offsets in characters") {
  AnnotatedDoc doc = Unwrap(Read("👩 São Tomé"))[0];
  const Labels labels = {.entities = {"LOC"},
                         .classes = {{{"NNP", "SYM"}, {"POS=SYM", "Case=Nom|POS=PROPN|Z=y"}, {}}},
                         .categories = {"a", "unscored"}};
  SetPrediction({{{1, 3, 0}}, {{{1, 0, 0}, {0, 1, 1}, {0, 1, 0}}}, {0.25}}, labels, true, doc);
  const std::string path = dir.Write("out.jsonl", "old");
  const auto writer = Unwrap(DocWriter::Open(path));
  REQUIRE_OK(writer->Add(doc));
  CHECK(Unwrap(ReadFile(path)) == "old");
  REQUIRE_OK(writer->Finish());
  CHECK(Unwrap(ReadFile(path)) ==
        R"({"text":"👩 São Tomé","ents":[{"start":2,"end":10,"label":"LOC","text":"São Tomé"}],)"
        R"("sents":[{"start":0,"end":1},{"start":2,"end":10}],"cats":{"a":0.25},"tokens":[)"
        R"({"start":0,"end":1,"id":0,"tag":"SYM","pos":"SYM","morph":""},)"
        R"({"start":2,"end":5,"id":1,"tag":"NNP","pos":"PROPN","morph":"Case=Nom|Z=y"},)"
        R"({"start":6,"end":10,"id":2,"tag":"NNP","pos":"PROPN","morph":"Case=Nom|Z=y"}]})"
        "\n");

  Unwrap(DocWriter::Open(dir / "abandoned.spacy"));
  CHECK(dir.List() == std::set<std::string>{"data", "out.jsonl"});
  CheckBadInput(DocWriter::Open(dir / "out.csv"), ".jsonl or .spacy");
  CheckBadInput(DocWriter::Open(dir / "none/out.jsonl"), "cannot write");
}

}  // namespace
}  // namespace peertrain::trainer
