// Unicode as Python's str methods see it, since spaCy's features are defined by them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace peertrain::trainer {

bool IsValidUtf8(std::string_view text);

// All that follows takes valid UTF-8.

char32_t DecodeMultibyte(std::string_view text, size_t& offset);

// The character at `offset`, which moves past it.
inline char32_t NextChar(std::string_view text, size_t& offset) {
  const auto byte = static_cast<unsigned char>(text[offset]);
  if (byte >= 0x80) return DecodeMultibyte(text, offset);
  ++offset;
  return byte;
}

// The offset of the character that ends at `offset`.
size_t PreviousOffset(std::string_view text, size_t offset);
size_t CountChars(std::string_view text);

bool IsSpaceBeyondAscii(char32_t c);
inline bool IsSpace(char32_t c) {
  if (c >= 0x80) return IsSpaceBeyondAscii(c);
  return c <= ' ' && (c >= 0x1C || (c >= '\t' && c <= '\r'));
}
bool IsAlpha(char32_t c);
bool IsDigit(char32_t c);
bool IsUpper(char32_t c);
bool IsLower(char32_t c);
// Digraphs such as ǅ, which are neither upper nor lower.
bool IsTitle(char32_t c);
bool IsPunct(char32_t c);
bool IsCurrency(char32_t c);

bool AllChars(std::string_view text, bool (*test)(char32_t));
bool AnyChar(std::string_view text, bool (*test)(char32_t));

std::string ToLower(std::string_view text);

}  // namespace peertrain::trainer
