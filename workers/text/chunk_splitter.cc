#include "text/chunk_splitter.h"

#include "base/status.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

absl::Status Compile(const char* name, const std::optional<std::string>& pattern,
                     Regex::Anchor anchor, Regex& regex) {
  if (!pattern) return absl::OkStatus();
  absl::StatusOr<Regex> compiled = Regex::Compile(*pattern, anchor);
  if (!compiled.ok()) {
    return BadInput("PCRE2 cannot compile its ", name, " (", compiled.status().message(), ")");
  }
  regex = *std::move(compiled);
  return absl::OkStatus();
}

// spaCy cuts as many characters as an affix pattern matched, wherever it matched them.
size_t MatchedChars(Regex& regex, std::string_view text) {
  const std::optional<Regex::Match> match = regex.Find(text);
  return match ? CountChars(text.substr(match->begin, match->size())) : 0;
}

uint32_t PrefixBytes(Regex& regex, std::string_view text) {
  size_t end = 0;
  for (size_t chars = MatchedChars(regex, text); chars > 0; --chars) NextChar(text, end);
  return end;
}

uint32_t SuffixBytes(Regex& regex, std::string_view text) {
  size_t begin = text.size();
  for (size_t chars = MatchedChars(regex, text); chars > 0; --chars) {
    begin = PreviousOffset(text, begin);
  }
  return text.size() - begin;
}

}  // namespace

absl::StatusOr<ChunkSplitter> ChunkSplitter::Create(const TokenizerRules& rules) {
  using Anchor = Regex::Anchor;
  ChunkSplitter self;
  RETURN_IF_ERROR(Compile("prefix_search", rules.prefix_search, Anchor::kAnywhere, self.prefix_));
  RETURN_IF_ERROR(Compile("suffix_search", rules.suffix_search, Anchor::kAnywhere, self.suffix_));
  RETURN_IF_ERROR(Compile("infix_finditer", rules.infix_finditer, Anchor::kAnywhere, self.infix_));
  RETURN_IF_ERROR(Compile("token_match", rules.token_match, Anchor::kAtStart, self.token_));
  RETURN_IF_ERROR(Compile("url_match", rules.url_match, Anchor::kAtStart, self.url_));
  for (const auto& [text, parts] : rules.exceptions) {
    std::vector<TextToken>& tokens = self.exceptions_[text];
    uint32_t begin = 0;
    for (const ExceptionToken& part : parts) {
      const uint32_t end = begin + part.text.size();
      tokens.push_back({begin, end, part.norm.empty() ? nullptr : &part.norm});
      begin = end;
    }
  }
  return self;
}

std::vector<TextToken> ChunkSplitter::Split(std::string_view chunk, bool use_exceptions) {
  const auto exception = [&](std::string_view text) {
    return use_exceptions ? FindException(text) : nullptr;
  };
  std::vector<TextToken> tokens;
  std::vector<TextToken> suffixes;
  TextToken stem = {0, static_cast<uint32_t>(chunk.size())};
  while (stem.begin < stem.end) {
    const std::string_view text = stem.In(chunk);
    if (exception(text) || token_.Find(text)) break;
    // An affix whose removal alone leaves an exception is the only one removed.
    uint32_t prefix = PrefixBytes(prefix_, text);
    uint32_t suffix = 0;
    if (prefix == 0 || !exception(text.substr(prefix))) {
      suffix = SuffixBytes(suffix_, text.substr(prefix));
      if (suffix > 0 && exception(text.substr(0, text.size() - suffix))) prefix = 0;
    }
    if (prefix == 0 && suffix == 0) break;
    if (prefix > 0) tokens.push_back({stem.begin, stem.begin + prefix});
    if (suffix > 0) suffixes.push_back({stem.end - suffix, stem.end});
    stem.begin += prefix;
    stem.end -= suffix;
  }
  if (const std::vector<TextToken>* given = exception(stem.In(chunk))) {
    AppendShifted(*given, stem.begin, tokens);
  } else if (stem.begin < stem.end) {
    SplitStem(stem.In(chunk), stem.begin, tokens);
  }
  tokens.insert(tokens.end(), suffixes.rbegin(), suffixes.rend());
  return tokens;
}

void ChunkSplitter::SplitStem(std::string_view stem, uint32_t offset,
                              std::vector<TextToken>& tokens) {
  uint32_t done = 0;
  const auto cut_at = [&](uint32_t end) {
    if (end > done) tokens.push_back({offset + done, offset + end});
    done = end;
  };
  // Most stems have no infix, which spares them the costly URL pattern.
  const std::vector<Regex::Match> infixes = infix_.FindAll(stem);
  if (!infixes.empty() && !token_.Find(stem) && !url_.Find(stem)) {
    for (const Regex::Match& infix : infixes) {
      if (infix.begin == 0) continue;
      cut_at(infix.begin);
      cut_at(infix.end);
    }
  }
  cut_at(stem.size());
}

bool ChunkSplitter::HasAffixOrInfix(std::string_view text) {
  return MatchedChars(prefix_, text) > 0 || MatchedChars(suffix_, text) > 0 || infix_.Find(text);
}

bool ChunkSplitter::TakeGaveUp() {
  bool gave_up = false;
  for (Regex* regex : {&prefix_, &suffix_, &infix_, &token_, &url_}) gave_up |= regex->TakeGaveUp();
  return gave_up;
}

}  // namespace peertrain::trainer
