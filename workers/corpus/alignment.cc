#include "corpus/alignment.h"

#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

// Walks the characters of the tokens, and not the spaces between them.
class Cursor {
 public:
  Cursor(std::string_view text, std::span<const TextToken> tokens) : text_(text), tokens_(tokens) {
    MoveTo(0);
  }

  bool done() const { return token_ == tokens_.size(); }
  int32_t token() const { return token_; }
  bool at_token_start() const { return offset_ == tokens_[token_].begin; }

  bool HasTextOf(const Cursor& other) const {
    const TextToken& ours = tokens_[token_];
    const TextToken& theirs = other.tokens_[other.token_];
    return (ours.begin == theirs.begin && ours.end == theirs.end) ||
           ours.In(text_) == theirs.In(text_);
  }

  char32_t Peek() const {
    size_t offset = offset_;
    return NextChar(text_, offset);
  }

  void SkipToken() { MoveTo(token_ + 1); }

  void SkipChar() {
    NextChar(text_, offset_);
    if (offset_ == tokens_[token_].end) SkipToken();
  }

 private:
  void MoveTo(int32_t token) {
    token_ = token;
    if (!done()) offset_ = tokens_[token].begin;
  }

  std::string_view text_;
  std::span<const TextToken> tokens_;
  int32_t token_ = 0;
  size_t offset_ = 0;
};

// `more` is not left of `range`.
void Extend(TokenRange& range, TokenRange more) {
  if (more.start == more.end) return;
  if (range.start == range.end) range.start = more.start;
  range.end = more.end;
}

}  // namespace

// Whitespace is matched in order and not by position, because spaCy's scores rest on that.
Alignment Align(std::string_view text, std::span<const TextToken> words,
                std::span<const TextToken> gold) {
  Alignment out = {std::vector<TokenRange>(words.size()), std::vector<TokenRange>(gold.size())};
  Cursor a(text, words);
  Cursor b(text, gold);
  while (!a.done() && !b.done()) {
    const bool same_token = a.at_token_start() && b.at_token_start() && a.HasTextOf(b);
    if (!same_token && a.Peek() != b.Peek()) {
      (IsSpace(a.Peek()) ? a : b).SkipChar();
      continue;
    }
    Extend(out.word_to_gold[a.token()], {b.token(), b.token() + 1});
    Extend(out.gold_to_word[b.token()], {a.token(), a.token() + 1});
    if (same_token) {
      a.SkipToken();
      b.SkipToken();
    } else {
      a.SkipChar();
      b.SkipChar();
    }
  }
  return out;
}

TokenRange Project(std::span<const TokenRange> overlaps, int32_t start, int32_t end) {
  TokenRange range;
  for (int32_t i = start; i < end; ++i) Extend(range, overlaps[i]);
  return range;
}

}  // namespace peertrain::trainer
