#include "subwords/byte_pairs.h"

#include <algorithm>
#include <array>
#include <functional>
#include <queue>
#include <span>

#include "subwords/characters.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

// A visible byte is spelled as in Latin-1, and the others take the characters from U+0100 on.
std::array<std::string, 256> SpellBytes() {
  std::array<std::string, 256> spellings;
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    AppendChar(visible ? byte : spare++, spellings[byte]);
  }
  return spellings;
}

enum class CharKind { kLetter, kNumber, kSpace, kOther };

CharKind KindOf(char32_t c) {
  if (IsLetter(c)) return CharKind::kLetter;
  if (IsWhiteSpace(c)) return CharKind::kSpace;
  return IsNumber(c) ? CharKind::kNumber : CharKind::kOther;
}

// The end of the match at `begin` of
//   's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
size_t WordEnd(std::string_view text, size_t begin) {
  if (text[begin] == '\'') {
    for (const std::string_view ending : {"s", "t", "re", "ve", "m", "ll", "d"}) {
      if (text.substr(begin + 1).starts_with(ending)) return begin + 1 + ending.size();
    }
  }
  size_t end = text[begin] == ' ' && begin + 1 < text.size() ? begin + 1 : begin;
  const CharKind kind = KindOf(NextChar(text, end));
  size_t next = end;
  while (next < text.size() && KindOf(NextChar(text, next)) == kind) end = next;
  if (kind != CharKind::kSpace || end == text.size()) return end;
  // The last of several spaces is left for the next word.
  const size_t last = PreviousOffset(text, end);
  return last > begin ? last : end;
}

class BytePairs final : public PieceModel {
 public:
  explicit BytePairs(const TokenizerSpec& spec) {
    const std::array<std::string, 256> spellings = SpellBytes();
    for (int byte = 0; byte < 256; ++byte) {
      const int32_t* id = Find(spec.vocabulary, spellings[byte]);
      byte_ids_[byte] = id != nullptr ? *id : spec.unknown_id.value_or(kNone);
      spelled_sizes_[byte] = static_cast<uint8_t>(spellings[byte].size());
    }
    rules_.reserve(spec.merges.size());
    int32_t rank = 0;
    for (const Merge& merge : spec.merges) {
      rules_[PairKey(merge.left, merge.right)] = {rank++, merge.merged};
    }
  }

  void Split(std::string_view text, std::vector<Subword>& pieces) const override {
    std::vector<Symbol> symbols;
    Candidates candidates;
    for (size_t begin = 0; begin < text.size();) {
      const std::string_view word = text.substr(begin, WordEnd(text, begin) - begin);
      symbols.clear();
      for (const unsigned char byte : word) {
        if (byte_ids_[byte] == kNone) continue;
        const auto at = static_cast<int32_t>(symbols.size());
        symbols.push_back({.id = byte_ids_[byte], .previous = at - 1, .next = at + 1});
      }
      MergeAll(symbols, candidates);
      const size_t first = pieces.size();
      for (int32_t at = 0; at < std::ssize(symbols); at = symbols[at].next) {
        pieces.push_back({symbols[at].id, at, symbols[at].next});
      }
      const std::span<Subword> of_word = std::span(pieces).subspan(first);
      if (symbols.size() < word.size()) PlaceAfterDrops(word, of_word);
      for (Subword& piece : of_word) {
        piece.begin += static_cast<int32_t>(begin);
        piece.end += static_cast<int32_t>(begin);
      }
      begin += word.size();
    }
  }

  int64_t bytes() const override { return sizeof(*this) + TableBytes(rules_); }

 private:
  static constexpr int32_t kNone = -1;

  struct Rule {
    int32_t rank = 0;
    int32_t merged = 0;
  };
  // A list through the word's bytes. One that was merged into the one before has kNone for an id.
  struct Symbol {
    int32_t id = 0;
    int32_t previous = 0;
    int32_t next = 0;
  };
  struct Candidate {
    int32_t rank = 0;
    int32_t at = 0;
    int32_t merged = 0;

    bool operator>(const Candidate& other) const {
      return rank != other.rank ? rank > other.rank : at > other.at;
    }
  };
  // A heap, since looking through a long word for each merge would take quadratic time.
  using Candidates = std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>>;

  static uint64_t PairKey(uint32_t left, uint32_t right) { return uint64_t{left} << 32 | right; }

  // The rule for the symbol at `at` and the next, or null.
  const Rule* RuleAt(const std::vector<Symbol>& symbols, int32_t at) const {
    if (at < 0 || symbols[at].next == std::ssize(symbols)) return nullptr;
    const auto found = rules_.find(PairKey(symbols[at].id, symbols[symbols[at].next].id));
    return found == rules_.end() ? nullptr : &found->second;
  }

  void MergeAll(std::vector<Symbol>& symbols, Candidates& candidates) const {
    const auto consider = [&](int32_t at) {
      if (const Rule* rule = RuleAt(symbols, at)) candidates.push({rule->rank, at, rule->merged});
    };
    for (int32_t at = 0; at < std::ssize(symbols); ++at) consider(at);
    while (!candidates.empty()) {
      const Candidate best = candidates.top();
      candidates.pop();
      // An earlier merge may have taken either of the pair.
      const Rule* rule = RuleAt(symbols, best.at);
      if (rule == nullptr || rule->merged != best.merged) continue;
      Symbol& left = symbols[best.at];
      Symbol& right = symbols[left.next];
      left.id = best.merged;
      left.next = right.next;
      right.id = kNone;
      if (left.next < std::ssize(symbols)) symbols[left.next].previous = best.at;
      consider(left.previous);
      consider(best.at);
    }
  }

  // The library drops a byte that has no token, and then lays the spellings of the pieces end to
  // end over that of the whole word. `pieces` come in counting only the bytes that were kept.
  void PlaceAfterDrops(std::string_view word, std::span<Subword> pieces) const {
    std::vector<int32_t> byte_of_spelling;
    std::vector<size_t> kept_starts = {0};
    for (int32_t at = 0; at < std::ssize(word); ++at) {
      const auto byte = static_cast<unsigned char>(word[at]);
      byte_of_spelling.insert(byte_of_spelling.end(), spelled_sizes_[byte], at);
      if (byte_ids_[byte] != kNone)
        kept_starts.push_back(kept_starts.back() + spelled_sizes_[byte]);
    }
    for (Subword& piece : pieces) {
      piece.begin = byte_of_spelling[kept_starts[piece.begin]];
      piece.end = byte_of_spelling[kept_starts[piece.end] - 1] + 1;
    }
  }

  std::array<int32_t, 256> byte_ids_;
  std::array<uint8_t, 256> spelled_sizes_;
  absl::flat_hash_map<uint64_t, Rule> rules_;
};

}  // namespace

std::unique_ptr<PieceModel> MakeBytePairs(const TokenizerSpec& spec) {
  return std::make_unique<BytePairs>(spec);
}

bool HasEveryByte(const SubwordIds& vocabulary) {
  return std::ranges::all_of(SpellBytes(),
                             [&](const std::string& byte) { return vocabulary.contains(byte); });
}

}  // namespace peertrain::trainer
