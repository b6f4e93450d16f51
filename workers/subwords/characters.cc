#include "subwords/characters.h"

#include <utf8proc.h>

#include "absl/strings/ascii.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

bool InCategories(char32_t c, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(c));
  return category >= first && category <= last;
}

}  // namespace

bool IsWhiteSpace(char32_t c) {
  if (c < 0x80) return c == ' ' || (c >= '\t' && c <= '\r');
  return c == 0x85 || InCategories(c, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool IsLetter(char32_t c) { return c < 0x80 ? absl::ascii_isalpha(c) : IsAlpha(c); }

bool IsNumber(char32_t c) {
  if (c < 0x80) return absl::ascii_isdigit(c);
  return InCategories(c, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool IsWordChar(char32_t c) {
  // Circled and squared letters are symbols, but have a case.
  return InCategories(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) || IsUpper(c) || IsLower(c) ||
         InCategories(c, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PC) || c == 0x200C || c == 0x200D;
}

bool IsBertPunctuation(char32_t c) { return c < 0x80 ? absl::ascii_ispunct(c) : IsPunct(c); }

void AppendChar(char32_t c, std::string& text) {
  if (c < 0x80) {
    text.push_back(static_cast<char>(c));
    return;
  }
  utf8proc_uint8_t bytes[4];
  const auto size = utf8proc_encode_char(static_cast<int32_t>(c), bytes);
  text.append(reinterpret_cast<const char*>(bytes), size);
}

char32_t CharAt(std::string_view text, size_t offset) { return NextChar(text, offset); }

size_t SkipWhiteSpace(std::string_view text, size_t offset) {
  size_t next = offset;
  while (next < text.size() && IsWhiteSpace(NextChar(text, next))) offset = next;
  return offset;
}

size_t SkipWhiteSpaceBack(std::string_view text, size_t offset) {
  while (offset > 0 && IsWhiteSpace(CharAt(text, PreviousOffset(text, offset)))) {
    offset = PreviousOffset(text, offset);
  }
  return offset;
}

}  // namespace peertrain::trainer
