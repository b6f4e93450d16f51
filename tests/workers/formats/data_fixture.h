#pragma once

#include <string>
#include <vector>

#include "formats/doc_reader.h"
#include "formats/doc_writer.h"
#include "io/files.h"
#include "support/doc_rules.h"
#include "support/sample_files.h"
#include "support/scratch_dir.h"
#include "support/test.h"
#include "text/rules.h"

namespace peertrain::trainer {

using test::CheckBadInput;
using test::Docs;
using test::Unwrap;
using Strings = std::vector<std::string>;

enum Shown : uint8_t {
  kEntities = 1,
  kSentences = 2,
  kTags = 4,
  kMorphs = 8,
  kCats = 16,
  kAll = 31
};

// As in "[Ada/NNP Byron/NNP]PER wrote/VBD~ .? ¶ news=1", where ~ is no space, ? a missing entity
// tag, and ¶ a sentence's end.
inline std::string Show(const AnnotatedDoc& doc, int shown, bool with_spaces = true) {
  Strings parts;
  auto entity = doc.entities.begin();
  for (int32_t i = 0; i < doc.iob.size(); ++i) {
    std::string part = test::WordAt(doc, i);
    if (shown & kTags && !doc.tags.empty()) part += "/" + doc.tags[i];
    if (shown & kMorphs && !doc.pos.empty()) part += "/" + doc.pos[i];
    if (shown & kMorphs && !doc.morphs.empty()) part += "/" + doc.morphs[i];
    if (shown & kEntities && doc.iob[i] == Iob::kMissing) part += '?';
    if (shown & kEntities && entity != doc.entities.end()) {
      if (entity->tokens.start == i) part.insert(0, "[");
      if (entity->tokens.end == i + 1) part += "]" + entity++->label;
    }
    if (with_spaces && i + 1 < doc.iob.size() && !test::SpaceAt(doc, i)) part += '~';
    parts.push_back(part);
    if (shown & kSentences && !doc.sentence_starts.empty() && test::EndsSentence(doc, i))
      parts.emplace_back("¶");
  }
  if (shown & kCats) {
    for (const auto& [name, value] : doc.categories)
      parts.push_back(absl::StrCat(name, "=", value));
    if (doc.lists_all_categories) parts.emplace_back("rest=0");
  }
  return absl::StrJoin(parts, " ");
}

inline Strings Show(const Docs& docs, int shown, bool with_spaces = true) {
  Strings lines;
  for (const AnnotatedDoc& doc : docs) lines.push_back(Show(doc, shown, with_spaces));
  return lines;
}

struct DataFixture {
  test::ScratchDir dir;
  Tokenizer tokenizer = Unwrap(Tokenizer::Create(SerializeRules(BuiltInRules("en")), "test"));
  ReadOptions options;
  // Of the last read.
  ReadFlaws flaws;

  absl::StatusOr<Docs> ReadPath(const std::string& path) {
    const auto reader = DocReader::Open(path, tokenizer, options);
    if (!reader.ok()) return reader.status();
    for (Docs docs;;) {
      auto doc = (*reader)->Next();
      if (!doc.ok()) return doc.status();
      flaws = (*reader)->flaws();
      if (!*doc) return docs;
      if (const std::string rule(test::BrokenRule(**doc)); !rule.empty()) FAIL(rule);
      docs.push_back(std::move(**doc));
    }
  }

  // By default, the name says nothing of the format.
  absl::StatusOr<Docs> Read(const std::string& bytes, const std::string& name = "data") {
    return ReadPath(dir.Write(name, bytes));
  }
  Strings Shows(const std::string& bytes, int shown = kAll) {
    return Show(Unwrap(Read(bytes)), shown);
  }

  std::string Written(const Docs& docs, const std::string& name) {
    const auto writer = Unwrap(DocWriter::Open(dir / name));
    for (const AnnotatedDoc& doc : docs) {
      if (const absl::Status status = writer->Add(doc); !status.ok()) FAIL(status);
    }
    REQUIRE_OK(writer->Finish());
    return Unwrap(ReadFile(dir / name));
  }
};

}  // namespace peertrain::trainer
