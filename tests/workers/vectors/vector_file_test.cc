#include "text/unicode.h"
#include "vector_samples.h"

namespace peertrain::trainer {
namespace {

using namespace std::string_literals;
using test::CheckBadInput;
using test::Unwrap;

std::string ToUtf16(const std::string& text, bool big_endian) {
  std::string bytes;
  const auto put = [&](char32_t unit) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  };
  put(0xFEFF);
  for (size_t offset = 0; offset < text.size();) {
    const char32_t c = NextChar(text, offset);
    if (c > 0xFFFF) put(0xD800 + ((c - 0x10000) >> 10));
    put(c > 0xFFFF ? 0xDC00 + (c & 0x3FF) : c);
  }
  return bytes;
}

std::string SaveAsPeopleDo(const SampleTable& table, std::mt19937& random) {
  const auto pick = [&](std::vector<std::string> choices) {
    return choices[random() % choices.size()];
  };
  const std::string end = pick({"\n", "\r\n", "\r", " \n"});
  const std::string gap = pick({" ", "\t", "  "});
  std::string text = pick({"", end, "# made by hand" + end});
  if (random() % 2 == 0) text += table.Header() + end;
  for (size_t row = 0; row < table.rows.size(); ++row) {
    if (row > 0) text += end;
    if (random() % 10 == 0) text += pick({"", " \t", "# a remark"}) + end;
    text += table.Line(row, gap);
  }
  text += pick({"", end, end + end});
  return pick({text, "\xEF\xBB\xBF" + text, ToUtf16(text, false), ToUtf16(text, true)});
}

TEST_CASE("A table reads the same however it was saved") {
  const int seed = GENERATE(range(0, 60));
  CAPTURE(seed);
  std::mt19937 random(seed);
  VectorsScratch dir;
  const SampleTable table = RandomTable(random);
  const uint64_t digest = Unwrap(Vectors::Load(table.WriteVocab(dir, "vocab")))->digest();
  for (std::string bytes : {SaveAsPeopleDo(table, random), table.Binary(seed % 2 ? "\n" : "")}) {
    if (random() % 3 == 0) bytes = dir.Gzip(bytes);
    const auto vectors = Unwrap(dir.Load(bytes));
    CheckHolds(*vectors, table);
    CHECK(vectors->warnings().empty());
    CHECK(vectors->digest() == digest);
    const std::vector<std::string_view> words = vectors->Words();
    CHECK(std::ranges::equal(words, table.words));
  }
}

TEST_CASE("A binary or gzip file that is cut anywhere is refused") {
  const int seed = GENERATE(range(0, 30));
  CAPTURE(seed);
  std::mt19937 random(seed);
  VectorsScratch dir;
  const SampleTable table = RandomTable(random);
  for (const std::string& bytes : {table.Binary(""), dir.Gzip(SaveAsPeopleDo(table, random))}) {
    CheckBadInput(dir.Load(bytes.substr(0, random() % bytes.size())), "file");
  }
}

TEST_CASE("The format is named") {
  VectorsScratch dir;
  const SampleTable table = {{"a"}, {{0.1F, 0.2F}}};
  CHECK(Unwrap(dir.Load("a 1 2"))->format() == "GloVe");
  CHECK(Unwrap(dir.Load("1 2\na 1 2"))->format() == "word2vec text");
  CHECK(Unwrap(dir.Load(table.Binary("")))->format() == "word2vec binary");
}

TEST_CASE("Words may have spaces in them, or be one") {
  VectorsScratch dir;
  CheckHolds(*Unwrap(dir.Load("a +1 2e0\n. . . 3 4\nWindows 95 0.5 6\n  7 8\n")),
             {{"a", ". . .", "Windows 95", " "}, {{1, 2}, {3, 4}, {0.5, 6}, {7, 8}}});
}

TEST_CASE("What is left out or replaced is counted and shown") {
  VectorsScratch dir;
  const auto vectors = Unwrap(dir.Load("9 2\na 1 2\nb nan 1\nc 1e39 1\n\xC3 1 2\na 3 4\n"));
  CheckHolds(*vectors, {{"a"}, {{3, 4}}});
  const std::vector<std::string> warnings = vectors->warnings();
  REQUIRE(warnings.size() == 4);
  CHECK(warnings[0] == dir / "file1: its header says 9 vectors, but it has 5");
  CHECK(warnings[1].find("NaN or infinity in their vectors: 2, first at line 3") != -1);
  CHECK(warnings[2].find("not UTF-8: 1, first at line 5") != -1);
  CHECK(warnings[3].find("their last vector: 1, first at line 6") != -1);
}

TEST_CASE("A wrong file of vectors gets its place and the cause") {
  VectorsScratch dir;
  const SampleTable two = {{"a", "b"}, {{1, 2}, {3, 4}}};
  const std::pair<std::string, std::string> cases[] = {
      {"", "file1 has no vectors"},
      {"0 300\n", "has no usable vectors"},
      {"a 1 2\n\nb 1\n", "line 3: \"b\" has 1 numbers, not 2"},
      {"a 1 2\n#b 1\n", "line 2: \"#b\" has 1 numbers, not 2"},
      {"a 1 2\nb 1 2 3\n", "line 2: \"b\" has 3 numbers, not 2"},
      {"2 2\na 0.1 0.2 0.3\n", "line 2: \"a\" has 3 numbers, not 2"},
      {"a 1 2\nb 1 2x\n", "line 2: \"2x\" is no number"},
      {"a 1 2\n b 1\n", "line 2: \"b\" has 1 numbers, not 2"},
      {"a 1 2\n#b 1 2x\n", "line 2: \"2x\" is no number"},
      {"a 1 2\nb 1", "may have been cut short"},
      {"a 0,1 0,2\n", "decimal points"},
      {"a 1 2\n\0"s, "line 2: it has a zero byte"},
      {"a 1 2\n" + std::string(2 << 20, 'x'), "line 2: it is over 1 MiB"},
      {"1 99999\n", "over the limit of 16384"},
      {two.Binary("").substr(0, 20), "vector 2: the file ends here"},
      {two.Binary("") + "c", "vector 3: the header says 2 vectors"},
      {"\xFF\xFE\x00\xDC"s, "line 1: it is not valid UTF-16"},
      {"50000 300 4 5 2 2166136261 < >\n0 1 2\n", "floret vectors"},
      {"PK\x03\x04", "is a zip archive"},
      {"\xBA\x16\x4F\x2F", "Name the .vec file"},
      {"\x80\x04\x95", "save_word2vec_format"}};
  for (const auto& [bytes, message] : cases) CheckBadInput(dir.Load(bytes), message);
}

TEST_CASE("A gzip file that unpacks without end is refused") {
  VectorsScratch dir;
  const std::string blank = std::string((1 << 20) - 1, ' ') + "\n";
  const std::string part = dir.Gzip(blank);
  std::string bytes;
  for (int i = 0; i < 100; ++i) bytes += part;
  CheckBadInput(dir.Load(bytes), "unpacks to over 500 times its size");
}

}  // namespace
}  // namespace peertrain::trainer
