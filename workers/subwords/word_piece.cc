#include "subwords/word_piece.h"

#include <algorithm>

#include "subwords/characters.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

class WordPiece final : public PieceModel {
 public:
  explicit WordPiece(const TokenizerSpec& spec)
      : first_pieces_(spec.vocabulary),
        unknown_id_(spec.unknown_id.value_or(0)),
        max_word_chars_(spec.word_piece.max_word_chars) {
    const std::string& prefix = spec.word_piece.prefix;
    for (const auto& [token, id] : spec.vocabulary) {
      longest_ = std::max(longest_, token.size());
      if (token.starts_with(prefix)) later_pieces_[token.substr(prefix.size())] = id;
    }
  }

  void Split(std::string_view text, std::vector<Subword>& pieces) const override {
    size_t word = 0;
    for (size_t next = 0; next < text.size();) {
      const size_t at = next;
      const char32_t c = NextChar(text, next);
      const bool space = IsWhiteSpace(c);
      if (!space && !IsBertPunctuation(c)) continue;
      SplitWord(text, word, at, pieces);
      if (!space) SplitWord(text, at, next, pieces);
      word = next;
    }
    SplitWord(text, word, text.size(), pieces);
  }

  int64_t bytes() const override { return TableBytes(first_pieces_) + TableBytes(later_pieces_); }

 private:
  void SplitWord(std::string_view text, size_t begin, size_t end,
                 std::vector<Subword>& pieces) const {
    const size_t before = pieces.size();
    const std::string_view word = text.substr(begin, end - begin);
    bool known = word.size() <= max_word_chars_ || CountChars(word) <= max_word_chars_;
    for (size_t at = begin; known && at < end;) {
      const SubwordIds& ids = at == begin ? first_pieces_ : later_pieces_;
      const int32_t* id = nullptr;
      // A part of a character matches nothing, since the tokens are valid UTF-8.
      size_t size = std::min(end - at, longest_);
      for (; size > 0; --size) {
        id = Find(ids, text.substr(at, size));
        if (id != nullptr) break;
      }
      known = id != nullptr;
      if (known) pieces.push_back({*id, static_cast<int32_t>(at), static_cast<int32_t>(at + size)});
      at += size;
    }
    if (known) return;
    pieces.resize(before);
    pieces.push_back({unknown_id_, static_cast<int32_t>(begin), static_cast<int32_t>(end)});
  }

  SubwordIds first_pieces_;
  // Without their prefix.
  SubwordIds later_pieces_;
  int32_t unknown_id_;
  size_t max_word_chars_;
  size_t longest_ = 0;
};

}  // namespace

std::unique_ptr<PieceModel> MakeWordPiece(const TokenizerSpec& spec) {
  return std::make_unique<WordPiece>(spec);
}

}  // namespace peertrain::trainer
