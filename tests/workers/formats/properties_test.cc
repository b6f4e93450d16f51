// Random documents must come back from each format, however the file was saved.

#include <zlib.h>

#include <functional>

#include "data_fixture.h"
#include "io/zlib_stream.h"

namespace peertrain::trainer {
namespace {

std::string Gzipped(const test::ScratchDir& dir, const std::string& bytes) {
  gzFile file = gzopen((dir / "packed").c_str(), "wb");
  gzwrite(file, bytes.data(), bytes.size());
  REQUIRE(gzclose(file) == Z_OK);
  return Unwrap(ReadFile(dir / "packed"));
}

std::string InUtf16(std::string_view text, bool big_endian) {
  std::string out;
  const auto add = [&](char32_t unit) {
    out += {static_cast<char>(big_endian ? unit >> 8 : unit),
            static_cast<char>(big_endian ? unit : unit >> 8)};
  };
  add(0xFEFF);
  for (size_t at = 0; at < text.size();) {
    const char32_t c = NextChar(text, at);
    if (c >= 0x10000) add(0xD800 + ((c - 0x10000) >> 10));
    add(c >= 0x10000 ? 0xDC00 + (c & 0x3FF) : c);
  }
  return out;
}

struct PropertyFixture : DataFixture {
  std::mt19937 random;

  bool Chance(int one_in) { return random() % one_in == 0; }

  std::string AsPeopleSave(std::string text) {
    if (Chance(3)) text = "# A comment\n \t\n" + text;
    if (Chance(3)) text = absl::StrReplaceAll(text, {{"\n\n", "\n \t\n\n"}});
    if (Chance(3)) text += "\n \n";
    while (Chance(2) && text.ends_with('\n')) text.pop_back();
    if (Chance(2))
      text = absl::StrReplaceAll(text, {{"\n", Chance(2) ? "\r\n" : Chance(2) ? "\r" : "\r\r\n"}});
    if (Chance(3)) {
      text = InUtf16(text, Chance(2));
    } else if (Chance(3)) {
      text = "\xEF\xBB\xBF" + text;
    }
    if (!Chance(3)) return text;
    const size_t cut = random() % (text.size() + 1);
    return Gzipped(dir, text.substr(0, cut)) + Gzipped(dir, text.substr(cut));
  }

  using Render = std::function<std::string(const Docs&)>;

  // The first file is long enough for characters and records to cross the ends of blocks.
  template <typename Check>
  void ForSamples(const Render& render, const Check& check) {
    for (int seed = 0; seed < 40; ++seed) {
      INFO("seed " << seed);
      random.seed(seed);
      const Docs docs = test::SampleDocs(random, seed == 0 ? 2000 : 2 + random() % 5);
      std::string bytes = render(docs);
      check(Unwrap(Read(bytes)), docs);

      // Whatever is changed, the file is read soundly or refused by name.
      for (int round = 0; round < 5 && seed > 0; ++round) {
        bytes[random() % bytes.size()] = Chance(4) ? random() : bytes[random() % bytes.size()];
        if (const auto result = Read(bytes); !result.ok()) CheckBadInput(result, dir / "data");
      }
    }
  }

  void CheckComesBack(const Render& render, int shown, bool with_spaces = true) {
    ForSamples(render, [&](const Docs& read, const Docs& docs) {
      REQUIRE(Show(read, shown, with_spaces) == Show(docs, shown, with_spaces));
      CHECK(flaws.Describe().empty());
    });
  }
};

Strings TextsOf(const Docs& docs) {
  Strings texts;
  for (const AnnotatedDoc& doc : docs) texts.push_back(doc.source.text);
  return texts;
}

TEST_CASE_METHOD(PropertyFixture, "Columns come back in each scheme, with tabs or spaces") {
  const Strings gaps = {"\t", " ", "   ", "\t\t", " \t"};
  CheckComesBack(
      [&](const Docs& docs) {
        const auto scheme = static_cast<test::Scheme>(random() % 3);
        return AsPeopleSave(AsColumns(docs, scheme, gaps[random() % gaps.size()]));
      },
      kEntities | kSentences | kTags, /*with_spaces=*/false);
}

TEST_CASE_METHOD(PropertyFixture, "CoNLL-U comes back") {
  CheckComesBack(
      [&](const Docs& docs) { return AsPeopleSave(test::AsConllu(docs, Chance(4) ? " " : "\t")); },
      kAll & ~kCats);
}

TEST_CASE_METHOD(PropertyFixture, "Prodigy's records and pairs come back, as lines or an array") {
  CheckComesBack(
      [&](const Docs& docs) {
        const Strings records = test::AsJsonRecords(docs, Chance(2));
        std::string text = Chance(2) ? absl::StrJoin(records, "\n") + "\n"
                                     : "[" + absl::StrJoin(records, Chance(2) ? "," : ",\n") + "]";
        if (Chance(3)) text = absl::StrReplaceAll(text, {{"], \"cats", "],\n  \"cats"}});
        return AsPeopleSave(text);
      },
      kEntities | kCats);
}

TEST_CASE_METHOD(PropertyFixture, "spaCy 2's JSON comes back") {
  CheckComesBack([&](const Docs& docs) { return AsPeopleSave(test::AsSpacy2Json(docs)); }, kAll);
}

TEST_CASE_METHOD(PropertyFixture, "What is written comes back, as DocBin and as JSONL") {
  const std::string name = GENERATE("out.spacy", "out.jsonl");
  CheckComesBack(
      [&](const Docs& docs) {
        const std::string bytes = Written(docs, name);
        return Chance(3) ? Gzipped(dir, bytes) : bytes;
      },
      kAll);
}

TEST_CASE_METHOD(PropertyFixture, "CSV comes back, with any delimiter") {
  ForSamples(
      [&](const Docs& docs) { return AsPeopleSave(test::AsCsv(docs, {",;\t|"[random() % 4]})); },
      [](const Docs& read, const Docs& docs) {
        REQUIRE(TextsOf(read) == TextsOf(docs));
        CHECK(std::ranges::equal(read, docs, {}, &AnnotatedDoc::categories,
                                 &AnnotatedDoc::categories));
      });
}

TEST_CASE_METHOD(PropertyFixture, "Plain text comes back") {
  const auto lines = [](const Docs& docs) {
    return "It says " + absl::StrJoin(TextsOf(docs), "\n\n") + "\n";
  };
  ForSamples([&](const Docs& docs) { return AsPeopleSave(lines(docs)); },
             [&](Docs read, const Docs& docs) {
               if (read.at(0).source.text == "# A comment") read.erase(read.begin());
               REQUIRE(absl::StrJoin(TextsOf(read), "\n\n") + "\n" ==
                       absl::StrReplaceAll(lines(docs), {{" \n", "\n"}}));
             });
}

TEST_CASE_METHOD(PropertyFixture, "Every span becomes an entity, or is counted") {
  for (int seed = 0; seed < 200; ++seed) {
    INFO("seed " << seed);
    random.seed(seed);
    Strings spans(1 + random() % 8);
    for (std::string& span : spans) {
      const int start = static_cast<int>(random() % 16) - 1;
      span = absl::StrCat("[", start, ",", start + static_cast<int>(random() % 6), ",\"X\"]");
    }
    const Docs docs =
        Unwrap(Read(R"({"text": "é bb  👩 c\n d e", "ents": [)" + absl::StrJoin(spans, ",") + "]}"));
    CHECK(docs[0].entities.size() + flaws.misaligned_spans.count + flaws.overlapping_spans.count +
              flaws.out_of_range_spans.count ==
          spans.size());
  }
}

TEST_CASE_METHOD(PropertyFixture, "Bombs and endless lines are refused, and long ones are not") {
  const std::string mebibyte = Gzipped(dir, std::string(1 << 20, 'a'));
  std::string bomb;
  for (int i = 0; i < 100; ++i) bomb += mebibyte;
  CheckBadInput(Read(bomb), "unpacks to over 500 times its size");

  std::string noisy(1 << 20, 'a');
  for (size_t i = 0; i < noisy.size(); i += 200) noisy[i] = 'a' + random() % 26;
  const std::string part = Gzipped(dir, noisy);
  std::string start = Gzipped(dir, "{\"text\": \"a\"}\n{\"text\": \"b\", \"meta\": \"");
  for (int i = 0; i < 9; ++i) start += part;
  CHECK(Shows(start + Gzipped(dir, "\"}")) == Strings{"a?", "b?"});
  for (int i = 0; i < 120; ++i) start += part;
  CheckBadInput(Read(start), "line 2: the line or record is over 128 MiB");
  CheckBadInput(Read("{\"text\": " + std::string(5000, '[')), "nested over 1024 deep");

  CheckBadInput(Read(part.substr(0, 500)), "not a readable gzip file: it is truncated");
  CheckBadInput(Read(Gzipped(dir, part)), "compressed twice");
}

}  // namespace
}  // namespace peertrain::trainer
