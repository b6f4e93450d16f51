// Random documents, and the same in each text format. It shares no code with the product's writers.
#pragma once

#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "formats/annotated_doc.h"
#include "text/unicode.h"

namespace peertrain::test {

using trainer::AnnotatedDoc;
using Docs = std::vector<AnnotatedDoc>;

// With a space after each word but some of the commas' neighbours, and all kinds of annotation.
inline Docs SampleDocs(std::mt19937& random, int count) {
  const auto pick = [&](std::initializer_list<const char*> choices) {
    return choices.begin()[random() % choices.size()];
  };
  Docs docs(count);
  for (AnnotatedDoc& doc : docs) {
    const int32_t size = 3 + random() % 20;
    for (int32_t i = 0; i < size; ++i) {
      std::string& text = doc.source.text;
      const std::string word =
          pick({"Ada", "met", "São", "東京", "👩", "#", "#tag", "\"", ",",    ";",
                "1",   "2",   "O",   "_",    "-", "[", "{",    "\\", "text", "|"});
      const auto begin = static_cast<uint32_t>(text.size());
      doc.source.tokens.push_back({begin, static_cast<uint32_t>((text += word).size())});
      if (word != "," || random() % 2 == 0) text += ' ';
      doc.tags.emplace_back(pick({"NN", "VBD", "-LRB-"}));
      doc.pos.emplace_back(pick({"NOUN", "VERB", "X"}));
      doc.morphs.emplace_back(pick({"_", "Case=Nom", "NumType=Card|Number=Plur,Sing"}));
      const bool starts = i == 0 || random() % 6 == 0;
      if (starts) doc.sentence_starts.push_back(i);
      if (!starts && doc.iob.back() != trainer::Iob::kOutside && random() % 2 == 0) {
        doc.iob.push_back(trainer::Iob::kInside);
        ++doc.entities.back().tokens.end;
      } else if (random() % 3 == 0) {
        doc.iob.push_back(trainer::Iob::kBegin);
        doc.entities.push_back({{i, i + 1}, pick({"PER", "creative-work", "É"})});
      } else {
        doc.iob.push_back(trainer::Iob::kOutside);
      }
    }
    doc.categories = {{pick({"news", "sport", "café"}), 1}};
  }
  return docs;
}

inline std::string WordAt(const AnnotatedDoc& doc, size_t i) {
  return std::string(doc.source.tokens[i].In(doc.source.text));
}

inline bool SpaceAt(const AnnotatedDoc& doc, size_t i) {
  return trainer::SpaceFollows(doc.source.text, doc.source.tokens, i);
}

inline bool EndsSentence(const AnnotatedDoc& doc, int32_t i) {
  return i + 1 == doc.iob.size() || std::ranges::count(doc.sentence_starts, i + 1) > 0;
}

enum class Scheme : uint8_t { kIob1, kIob2, kBiluo };

inline std::vector<std::string> EntityTags(const AnnotatedDoc& doc, Scheme scheme) {
  std::vector<std::string> tags(doc.iob.size(), "O");
  for (const auto& [range, label] : doc.entities) {
    const bool follows_like = range.start > 0 && tags[range.start - 1].substr(1) == "-" + label;
    for (int32_t i = range.start; i < range.end; ++i) tags[i] = "I-" + label;
    if (scheme != Scheme::kIob1 || follows_like) tags[range.start][0] = 'B';
    if (scheme == Scheme::kBiluo) tags[range.end - 1][0] = range.end - range.start == 1 ? 'U' : 'L';
  }
  return tags;
}

inline std::string AsColumns(const Docs& docs, Scheme scheme, const std::string& gap) {
  std::string out;
  for (const AnnotatedDoc& doc : docs) {
    absl::StrAppend(&out, "-DOCSTART-", gap, "-X-", gap, "O\n\n");
    const std::vector<std::string> tags = EntityTags(doc, scheme);
    for (int32_t i = 0; i < tags.size(); ++i) {
      absl::StrAppend(&out, WordAt(doc, i), gap, doc.tags[i], gap, tags[i],
                      EndsSentence(doc, i) ? "\n\n" : "\n");
    }
  }
  return out;
}

inline std::string AsConllu(const Docs& docs, const std::string& gap = "\t") {
  std::string out;
  for (const AnnotatedDoc& doc : docs) {
    out += "# newdoc id = a\n# text = not read\n";
    const std::vector<std::string> tags = EntityTags(doc, Scheme::kIob2);
    for (int32_t i = 0, id = 1; i < tags.size(); id = EndsSentence(doc, i) ? 1 : id + 1, ++i) {
      const std::vector<std::string> row = {
          absl::StrCat(id),
          WordAt(doc, i),
          "_",
          doc.pos[i],
          doc.tags[i],
          doc.morphs[i],
          "0",
          "root",
          "_",
          absl::StrCat("NE=", tags[i], SpaceAt(doc, i) ? "" : "|SpaceAfter=No")};
      absl::StrAppend(&out, absl::StrJoin(row, gap), EndsSentence(doc, i) ? "\n\n" : "\n");
    }
  }
  return out;
}

inline std::string AsCsv(const Docs& docs, const std::string& delimiter) {
  std::string out = absl::StrCat("id", delimiter, "Text", delimiter, "label\n");
  for (const AnnotatedDoc& doc : docs) {
    absl::StrAppend(&out, "7", delimiter, "\"",
                    absl::StrReplaceAll(doc.source.text, {{"\"", "\"\""}}), "\"", delimiter,
                    doc.categories[0].first, "\n");
  }
  return out;
}

inline std::string JsonString(const std::string& text) {
  return absl::StrCat(
      "\"", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"👩", "\\ud83d\\udc69"}}),
      "\"");
}

// Prodigy's records, or pairs with "words".
inline std::vector<std::string> AsJsonRecords(const Docs& docs, bool as_pairs) {
  std::vector<std::string> records;
  for (const AnnotatedDoc& doc : docs) {
    const auto chars = [&](size_t bytes) {
      return trainer::CountChars(doc.source.text.substr(0, bytes));
    };
    std::vector<std::string> tokens, spans;
    for (size_t i = 0; i < doc.iob.size(); ++i) {
      const std::string word = JsonString(WordAt(doc, i));
      tokens.push_back(as_pairs ? word : absl::StrCat(R"({"text": )", word, R"(, "id": )", i, "}"));
    }
    for (const auto& [range, label] : doc.entities) {
      const size_t start = chars(doc.source.tokens[range.start].begin);
      const size_t end = chars(doc.source.tokens[range.end - 1].end);
      spans.insert(spans.begin(), as_pairs
                                      ? absl::StrCat("[", start, ", ", end, ", \"", label, "\"]")
                                      : absl::StrCat(R"({"start": )", start, R"(, "end": )", end,
                                                     R"(, "label": ")", label, "\"}"));
    }
    records.push_back(absl::StrCat(
        as_pairs ? "[" : R"({"text": )", JsonString(doc.source.text),
        as_pairs ? R"(, {"words": [)" : R"(, "answer": "accept", "tokens": [)",
        absl::StrJoin(tokens, ", "), as_pairs ? R"(], "entities": [)" : R"(], "spans": [)",
        absl::StrJoin(spans, ", "), R"(], "cats": {")", doc.categories[0].first,
        as_pairs ? "\": 1}}]" : "\": true}}"));
  }
  return records;
}

inline std::string AsSpacy2Json(const Docs& docs) {
  std::vector<std::string> paragraphs;
  for (const AnnotatedDoc& doc : docs) {
    std::string out = absl::StrCat(R"({"raw": )", JsonString(doc.source.text), ",\n",
                                   R"("sentences": [{"tokens": [)");
    const std::vector<std::string> tags = EntityTags(doc, Scheme::kBiluo);
    for (int32_t i = 0; i < tags.size(); ++i) {
      absl::StrAppend(&out, R"({"orth": )", JsonString(WordAt(doc, i)), R"(, "tag": ")",
                      doc.tags[i], R"(", "pos": ")", doc.pos[i], R"(", "morph": ")", doc.morphs[i],
                      R"(", "ner": ")", tags[i], "\"}");
      if (i + 1 < tags.size()) out += EndsSentence(doc, i) ? R"(]}, {"tokens": [)" : ",\n";
    }
    paragraphs.push_back(absl::StrCat(out, R"(]}], "cats": [{"label": ")", doc.categories[0].first,
                                      R"(", "value": 1.0}]})"));
  }
  return absl::StrCat("[\n", R"({"id": 0, "paragraphs": [)", absl::StrJoin(paragraphs, ",\n"),
                      R"(], "more": [{}]}, {"paragraphs": []}])", "\n");
}

}  // namespace peertrain::test
