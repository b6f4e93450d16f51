#include "corpus/doc_parts.h"

#include <algorithm>

namespace peertrain::trainer {

std::vector<TokenRange> SentencesOf(const AnnotatedDoc& doc) {
  std::vector<TokenRange> sentences;
  for (const int32_t start : doc.sentence_starts) {
    if (!sentences.empty()) sentences.back().end = start;
    sentences.push_back({start, static_cast<int32_t>(doc.source.tokens.size())});
  }
  return sentences;
}

AnnotatedDoc Slice(const AnnotatedDoc& doc, TokenRange part) {
  const std::vector<TextToken>& tokens = doc.source.tokens;
  const uint32_t begin = tokens[part.start].begin;
  const size_t end = part.end < tokens.size() ? tokens[part.end].begin : doc.source.text.size();
  // As in spaCy, a part counts as having known spaces even where the whole does not.
  AnnotatedDoc out = {.source = {.text = doc.source.text.substr(begin, end - begin)},
                      .iob = {doc.iob.begin() + part.start, doc.iob.begin() + part.end}};
  for (int32_t i = part.start; i < part.end; ++i) {
    out.source.tokens.push_back({tokens[i].begin - begin, tokens[i].end - begin});
  }
  const int32_t size = part.end - part.start;
  auto entity = std::partition_point(
      doc.entities.begin(), doc.entities.end(),
      [&](const LabelledRange& other) { return other.tokens.end <= part.start; });
  for (; entity != doc.entities.end() && entity->tokens.start < part.end; ++entity) {
    const TokenRange range = {entity->tokens.start - part.start, entity->tokens.end - part.start};
    if (range.start >= 0 && range.end <= size) {
      out.entities.push_back({range, entity->label});
    } else {
      std::fill(out.iob.begin() + std::max(range.start, 0),
                out.iob.begin() + std::min(range.end, size), Iob::kMissing);
    }
  }
  return out;
}

}  // namespace peertrain::trainer
