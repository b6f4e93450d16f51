// The promises of AnnotatedDoc, which every reader must keep on any input.
#pragma once

#include <string_view>

#include "formats/annotated_doc.h"
#include "text/unicode.h"

namespace peertrain::test {

// The promise that `doc` breaks, or "".
inline std::string_view BrokenRule(const trainer::AnnotatedDoc& doc) {
  using trainer::Iob;
  const std::string_view text = doc.source.text;
  const size_t size = doc.source.tokens.size();
  size_t end = 0;
  const auto follows = [&](size_t at) {
    return at == end || (at == end + 1 && end > 0 && text[end] == ' ');
  };
  for (const trainer::TextToken& token : doc.source.tokens) {
    if (token.begin >= token.end || token.end > text.size()) return "a token is empty or outside";
    if (!follows(token.begin)) return "more than a space lies between tokens";
    if (!trainer::IsValidUtf8(token.In(text))) return "a token is not UTF-8";
    end = token.end;
  }
  if (!follows(text.size())) return "text follows the last token";
  if (doc.iob.size() != size) return "the entity tags are not one for each token";
  for (const auto* values : {&doc.tags, &doc.pos, &doc.morphs}) {
    if (!values->empty() && values->size() != size) return "values are not one for each token";
    for (const std::string& value : *values) {
      if (!trainer::IsValidUtf8(value)) return "a value is not UTF-8";
    }
  }

  int32_t next = 0;
  int64_t inside = 0;
  for (const auto& [range, label] : doc.entities) {
    if (range.start < next || range.start >= range.end || range.end > size)
      return "entities overlap";
    if (label.empty() || !trainer::IsValidUtf8(label)) return "a label is empty or not UTF-8";
    for (next = range.start; next < range.end; ++next) {
      if (doc.iob[next] != (next == range.start ? Iob::kBegin : Iob::kInside))
        return "an entity is not tagged";
    }
    inside += range.end - range.start - 1;
  }
  for (const Iob iob : doc.iob) inside -= iob == Iob::kInside || iob == Iob::kInvalid;
  if (inside != 0) return "a token is inside no entity";

  next = -1;
  for (const int32_t start : doc.sentence_starts) {
    if (start <= next || start >= size || (next < 0 && start > 0))
      return "sentences are out of order";
    next = start;
  }
  for (const auto& [name, value] : doc.categories) {
    if (name.empty() || !trainer::IsValidUtf8(name) || value != value)
      return "a category is malformed";
  }
  return "";
}

}  // namespace peertrain::test
