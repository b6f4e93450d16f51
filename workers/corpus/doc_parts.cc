#include "corpus/doc_parts.h"

#include <algorithm>

namespace peertrain::trainer {
namespace {

template <typename T>
std::vector<T> EntriesOf(const std::vector<T>& by_token, TokenRange part) {
  if (by_token.empty()) return {};
  return {by_token.begin() + part.start, by_token.begin() + part.end};
}

}  // namespace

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
                      .iob = EntriesOf(doc.iob, part),
                      .tags = EntriesOf(doc.tags, part),
                      .pos = EntriesOf(doc.pos, part),
                      .morphs = EntriesOf(doc.morphs, part),
                      .categories = doc.categories,
                      .lists_all_categories = doc.lists_all_categories};
  const std::vector<int32_t>& starts = doc.sentence_starts;
  for (auto start = std::lower_bound(starts.begin(), starts.end(), part.start);
       start != starts.end() && *start < part.end; ++start) {
    out.sentence_starts.push_back(*start - part.start);
  }
  for (int32_t i = part.start; i < part.end; ++i) {
    out.source.tokens.push_back({tokens[i].begin - begin, tokens[i].end - begin, tokens[i].norm});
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
