#include "formats/text_spans.h"

#include <algorithm>
#include <map>

#include "formats/fields.h"
#include "io/files.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

// The tokens that have a part of these bytes.
TokenRange TokensAt(std::span<const TextToken> tokens, size_t begin, size_t end) {
  const auto first = std::partition_point(
      tokens.begin(), tokens.end(), [&](const TextToken& token) { return token.end <= begin; });
  const auto last = std::partition_point(first, tokens.end(),
                                         [&](const TextToken& token) { return token.begin < end; });
  return {static_cast<int32_t>(first - tokens.begin()),
          static_cast<int32_t>(last - tokens.begin())};
}

struct FittedSpan {
  TokenRange tokens;
  const TextSpan* span = nullptr;
  // Null if it can be used as it stands.
  Flaw ReadFlaws::*flaw = nullptr;
  std::string_view text;

  bool usable() const { return flaw == nullptr || flaw == &ReadFlaws::whitespace_edged_spans; }
};

FittedSpan Fit(const TextSpan& span, const CharIndex& chars, const TokenizedText& doc) {
  const int64_t start = std::clamp<int64_t>(span.start, 0, chars.size());
  const int64_t end = std::clamp(span.end, start, chars.size());
  const std::string_view text = TextToken{chars.Byte(start), chars.Byte(end)}.In(doc.text);
  const std::string_view core = span.label.empty() ? text : Stripped(text);
  FittedSpan fitted = {.span = &span, .flaw = &ReadFlaws::out_of_range_spans, .text = text};
  if (core.empty()) return fitted;
  const size_t begin = core.data() - doc.text.data();
  const TokenRange range = fitted.tokens = TokensAt(doc.tokens, begin, begin + core.size());
  if (start != span.start || end != span.end || range.start == range.end) return fitted;
  if (span.text && Stripped(*span.text) != core) {
    fitted.flaw = &ReadFlaws::misquoted_spans;
  } else if (doc.tokens[range.start].begin != begin ||
             doc.tokens[range.end - 1].end != begin + core.size()) {
    fitted.flaw = &ReadFlaws::misaligned_spans;
  } else {
    fitted.flaw = core.size() == text.size() ? nullptr : &ReadFlaws::whitespace_edged_spans;
  }
  return fitted;
}

void MarkOverlaps(std::vector<FittedSpan*> usable) {
  std::stable_sort(usable.begin(), usable.end(), [](const FittedSpan* a, const FittedSpan* b) {
    return std::pair(a->tokens.start - a->tokens.end, a->tokens.start) <
           std::pair(b->tokens.start - b->tokens.end, b->tokens.start);
  });
  std::map<int32_t, int32_t> start_by_end;
  for (FittedSpan* fitted : usable) {
    const auto next = start_by_end.upper_bound(fitted->tokens.start);
    if (next != start_by_end.end() && next->second < fitted->tokens.end) {
      fitted->flaw = &ReadFlaws::overlapping_spans;
    } else {
      start_by_end.emplace_hint(next, fitted->tokens.end, fitted->tokens.start);
    }
  }
}

}  // namespace

CharIndex::CharIndex(std::string_view text) : size_(CountChars(text)) {
  if (size_ == text.size()) return;
  bytes_.reserve(size_ + 1);
  for (size_t i = 0; i < text.size(); ++i) {
    if ((text[i] & 0xC0) != 0x80) bytes_.push_back(i);
  }
  bytes_.push_back(text.size());
}

std::optional<std::vector<int32_t>> CutIntoWords(std::span<const std::string_view> words,
                                                 TokenizedText& doc) {
  const std::string_view text = doc.text;
  size_t at = 0;
  const auto add_token = [&](size_t size) {
    doc.tokens.push_back({static_cast<uint32_t>(at), static_cast<uint32_t>(at + size)});
    at += size;
  };
  // Passes the space after a token, and makes a token of any other whitespace.
  const auto pass_whitespace = [&] {
    if (at > 0 && at < text.size() && text[at] == ' ') ++at;
    size_t end = at;
    for (size_t next = at; end < text.size() && IsSpace(NextChar(text, next));) end = next;
    if (end > at) add_token(end - at);
  };
  std::vector<int32_t> places;
  places.reserve(words.size());
  doc.tokens.reserve(words.size());
  for (const std::string_view word : words) {
    if (word.empty()) return std::nullopt;
    if (at > 0 && at < text.size() && text[at] == ' ' && text.substr(at + 1).starts_with(word)) {
      ++at;
    } else if (!text.substr(at).starts_with(word)) {
      pass_whitespace();
      if (!text.substr(at).starts_with(word)) return std::nullopt;
    }
    places.push_back(doc.tokens.size());
    add_token(word.size());
  }
  pass_whitespace();
  if (at != text.size()) return std::nullopt;
  return places;
}

void SetEntities(std::span<const TextSpan> spans, const CharIndex& chars, Iob rest,
                 const ReadContext& context, AnnotatedDoc& doc) {
  std::vector<FittedSpan> all;
  std::vector<FittedSpan*> usable;
  all.reserve(spans.size());
  for (const TextSpan& span : spans) {
    FittedSpan& fitted = all.emplace_back(Fit(span, chars, doc.source));
    if (fitted.usable() && !span.label.empty()) usable.push_back(&fitted);
  }
  MarkOverlaps(std::move(usable));
  std::stable_sort(all.begin(), all.end(), [](const FittedSpan& a, const FittedSpan& b) {
    return a.tokens.start < b.tokens.start;
  });

  doc.iob.assign(doc.source.tokens.size(), rest);
  int32_t missing_end = 0;
  for (const FittedSpan& fitted : all) {
    const TextSpan& span = *fitted.span;
    if (fitted.flaw != nullptr && !span.label.empty()) {
      context.Note(fitted.flaw, absl::StrCat(Quoted(span.label), " at ", span.start, "-", span.end,
                                             ", ", Quoted(fitted.text)));
    }
    if (fitted.usable() && !span.label.empty()) {
      doc.entities.push_back({fitted.tokens, std::string(span.label)});
      continue;
    }
    missing_end = std::max(missing_end, fitted.tokens.start);
    for (; missing_end < fitted.tokens.end; ++missing_end) doc.iob[missing_end] = Iob::kMissing;
  }
  for (const LabelledRange& entity : doc.entities) {
    std::fill(doc.iob.begin() + entity.tokens.start, doc.iob.begin() + entity.tokens.end,
              Iob::kInside);
    doc.iob[entity.tokens.start] = Iob::kBegin;
  }
}

}  // namespace peertrain::trainer
