#include "subwords/offset_trimming.h"

#include "subwords/byte_pairs.h"
#include "subwords/characters.h"
#include "text/unicode.h"

namespace peertrain::trainer {

SpaceMargins MarginsOf(std::string_view token) {
  SpaceMargins margins;
  bool only_spaces = true;
  for (size_t offset = 0; offset < token.size();) {
    const char32_t c = NextChar(token, offset);
    const bool space = c == kSpelledSpace || IsWhiteSpace(c);
    only_spaces = only_spaces && space;
    if (only_spaces) ++margins.leading;
    margins.trailing = space ? margins.trailing + 1 : 0;
  }
  return margins;
}

void TrimOffsets(std::string_view text, SpaceMargins margins, Subword& piece) {
  size_t begin = piece.begin;
  size_t end = piece.end;
  for (int32_t i = 0; i < margins.leading && begin < end; ++i) NextChar(text, begin);
  for (int32_t i = 0; i < margins.trailing && begin < end; ++i) end = PreviousOffset(text, end);
  piece.begin = static_cast<int32_t>(begin);
  piece.end = static_cast<int32_t>(end);
}

}  // namespace peertrain::trainer
