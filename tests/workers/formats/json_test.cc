#include "data_fixture.h"

namespace peertrain::trainer {
namespace {

TEST_CASE_METHOD(DataFixture, "Each common form of a record gives the same entities") {
  const std::string record = GENERATE(
      R"({"text": "👩 met Bo", "spans": [{"start": 6, "end": 8.0, "label": "P"}]})",
      R"({"text": "👩 met Bo", "entities": [{"start_offset": 6, "end_offset": 8, "label": "P"}]})",
      R"({"text": "👩 met Bo", "label": [[6, 8, "P"]]})",
      R"(["👩 met Bo", {"entities": [[6, 8, "P"]]}])",
      R"([["👩 met Bo", {"entities": ["O", "O", "U-P"]}]])",
      R"({"tokens": ["👩", "met", "Bo"], "ner_tags": ["O", "O", "B-P"], "tags": ["news"]})",
      R"({"text": "👩 met Bo", "ents": [[6, 8, "P"]], "spans": {}, "x": [NaN, -Infinity, 123456789012345678901234]})",
      R"([{"paragraphs": [{"sentences": [{"tokens": [{"orth": "👩", "ner": "O"},
         {"orth": "met", "ner": "O"}, {"orth": "Bo", "ner": "U-P"}]}]}]}])");
  CHECK(Shows(record, kEntities | kCats) == Strings{"👩 met [Bo]P"});
}

TEST_CASE_METHOD(DataFixture, "A list with an item for each token is not taken for categories") {
  const std::string start =
      GENERATE(R"({"tokens": ["a", "b", "c"], ")", R"({"words": ["a", "b", "c"], ")");
  for (const char* key : {"labels", "label", "tags", "ner"}) {
    CHECK(Shows(start + key + R"(": ["B-X", "O", "B-Y"]})") == Strings{"[a]X b [c]Y"});
    CheckBadInput(Read(start + key + R"(": ["B-X", "O"]})"), "for 3 tokens");
    CheckBadInput(Read(start + key + R"(": [1, 0, 0]})"), "numbers");
  }
  CHECK(Shows(start + R"(tags": ["D", "N", "V"], "labels": ["news"]})") ==
        Strings{"a/D? b/N? c/V? news=1 rest=0"});
  CheckBadInput(Read(start + R"(labels": ["D", "N", "V"]})"), "could be one for each token");
  CheckBadInput(Read(R"({"text": "a", "labels": [1, 0, 0]})"), "repeat a number");
  CheckBadInput(Read(R"({"text": "a b", "labels": ["O", "B-X"]})"), R"(it has no "tokens")");
}

TEST_CASE_METHOD(DataFixture, "An accepted ner_manual record without spans has no entities") {
  CHECK(Shows(R"({"text": "a", "_view_id": "ner_manual", "answer": "accept"}
                 {"text": "a", "_view_id": "ner_manual"} {"text": "a", "answer": "accept"})") ==
        Strings{"a", "a?", "a?"});
}

TEST_CASE_METHOD(DataFixture, "Predictions keep a record's id and meta") {
  options.text_only = true;
  CHECK(Written(Unwrap(Read(R"({"id": 7, "text": "a", "meta": {"x": ["\n"]}, "y": 1})")),
                "a.jsonl") == R"({"text":"a","id":7,"meta":{"x":["\n"]}})"
                              "\n");
}

TEST_CASE_METHOD(DataFixture, "Missing annotation is not O") {
  CHECK(Shows(R"({"text": "a b"} {"text": "a b", "spans": null} {"text": "a b", "spans": []}
                 {"text": "a b", "spans": [[0, 1, "X"]], "_view_id": "ner"}
                 {"text": "a b", "spans": [{"start": 0, "end": 1, "label": "X", "answer": "reject"}]})") ==
        Strings{"a? b?", "a? b?", "a b", "[a]X b?", "a? b"});
}

TEST_CASE_METHOD(DataFixture, "Spans that cannot be used are counted by cause, and shown") {
  CHECK(Shows(R"(
{"text": "aa bb cc dd ee ff gg", "spans": [[0, 1, "CUT"], [3, 11, "LONG"], [9, 14, "SHORT"],
  [14, 18, "EDGE"], [19, 30, "FAR"], [5, 5, "EMPTY"]]}
{"text": "👩 a b", "spans": [{"start": 2, "end": 3, "label": "X", "text": "b"}]})") ==
        Strings{"aa? [bb cc dd]LONG ee? [ff]EDGE gg?", "👩 a? b"});
  CHECK(flaws.overlapping_spans.count == 1);
  CHECK(flaws.whitespace_edged_spans.count == 1);
  CHECK(flaws.out_of_range_spans.count == 2);
  CHECK(flaws.misquoted_spans.count == 1);
  CHECK(flaws.Describe().at(0) == "1 span left out: misaligned, with an edge inside a token\n  " +
                                      dir / "data" + R"(, line 2: "CUT" at 0-1, "a")");
}

TEST_CASE_METHOD(DataFixture, "Given tokens are kept, with the whitespace between them") {
  CHECK(Shows(R"({"text": " a-b  c\n", "tokens": ["a-b", "c"], "spans": [[1, 7, "X"]]})") ==
        Strings{" ~ [a-b  ~ c]X~ \n"});
  CHECK(Shows(R"({"text": "a b", "tokens": ["[CLS]", "a", "b"], "spans": [[2, 3, "X"]]})") ==
        Strings{"a [b]X"});
  CHECK(flaws.mismatched_tokens.count == 1);
  CHECK(Shows(R"({"text": "\ud83d b", "spans": [[2, 3, "X"]]})") == Strings{"\uFFFD [b]X"});
}

TEST_CASE_METHOD(DataFixture, "A long record reads the same in parts as whole") {
  Strings words, tokens;
  for (int i = 0; i < 20'000; ++i) {
    words.push_back(absl::StrCat("w,", i));
    tokens.push_back(absl::StrCat(R"({"text": ")", words.back(), R"(", "x": [1, 2])",
                                  i % 3 == 0 ? absl::StrCat(R"(, "tag": "t)", i, "\"}") : "}"));
  }
  const std::string record =
      absl::StrCat(R"({"tokens": [)", absl::StrJoin(tokens, ","), R"(], "text": ")",
                   absl::StrJoin(words, " "), R"(", "spans": [[0, 3, "X"]]})");
  const Strings whole = Shows(record + "\n");
  CHECK(whole.at(0).ends_with("w,19998/t19998 w,19999/"));
  CHECK(Shows("[" + record + "," + record + "]") == Strings(2, whole[0]));
}

TEST_CASE_METHOD(DataFixture, "Prodigy's answers decide what a record says") {
  CHECK(Shows(R"({"text": "a", "label": "X", "answer": "accept"}
                 {"text": "b", "label": "X", "answer": "reject"}
                 {"text": "c", "label": "X", "answer": "ignore"}
                 {"text": "d", "spans": [], "answer": "reject"}
                 {"text": "e", "options": [{"id": "X"}, {"id": 2}], "accept": [2]}
                 {"text": "f", "accept": ["X"]}
                 {"text": "g", "label": 3}
                 {"text": "h", "cats": {"X": 0.5, "Y": null, "Z": "high"}})",
              kCats) ==
        Strings{"a X=1", "b X=0", "e X=0 2=1", "f X=1 rest=0", "g 3=1 rest=0", "h X=0.5"});
  CHECK(flaws.rejected_records.count == 2);
  CHECK(flaws.malformed_categories.count == 1);
}

TEST_CASE_METHOD(DataFixture, "A wrong record is refused with its place and cause") {
  const std::string good = "{\"text\": \"a\"}\n\n";
  CheckBadInput(Read(good + "{\"text\": \"b\n" + good),
                "line 3: the record is not valid JSON: a string is not closed");
  CheckBadInput(Read(good + "{\"text\": \"b\"\n" + good),
                "line 3: the record is not valid JSON: a bracket");
  CheckBadInput(Read(good + "{'text': 'b'}\n"), "line 3: the record is not valid JSON");
  CheckBadInput(Read(good + "{}"), R"(line 3: it has no "text")");
  CheckBadInput(Read(good + R"(["a", "b"])"), "line 3: the record is a list, but no pair");
  CheckBadInput(Read(R"([{"text": "a"}, {"text": 1}])"),
                R"(line 1, document 2: its "text" is not a string)");
  CheckBadInput(Read("[" + good), "the file ends inside a JSON array");
  CheckBadInput(Read(R"({"text": "a", "spans": [[0, 1]]})"), R"(item 1 of "spans" lacks a label)");
  CheckBadInput(Read(R"({"text": "a", "ents": [[0, 1, "X"]], "spans": [[0, 1, "Y"]]})"),
                "Keep one");
  CheckBadInput(Read(R"({"tokens": ["a"], "ner_tags": [0]})"), "Replace the numbers of tags");
  CheckBadInput(Read(R"({"tokens": ["a"], "ner_tags": []})"), R"(0 "ner_tags" for 1 tokens)");
}

}  // namespace
}  // namespace peertrain::trainer
