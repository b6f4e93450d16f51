// Characters as the tokenizers library classes them, which differs from Python's way.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace peertrain::trainer {

// Unicode's White_Space.
bool IsWhiteSpace(char32_t c);
// As \p{L}, \p{N} and \w.
bool IsLetter(char32_t c);
bool IsNumber(char32_t c);
bool IsWordChar(char32_t c);
// Includes ASCII's symbols.
bool IsBertPunctuation(char32_t c);

void AppendChar(char32_t c, std::string& text);

// All that follows takes valid UTF-8.

char32_t CharAt(std::string_view text, size_t offset);
// Where the white space that starts at `offset` ends, and where that which ends there starts.
size_t SkipWhiteSpace(std::string_view text, size_t offset);
size_t SkipWhiteSpaceBack(std::string_view text, size_t offset);

}  // namespace peertrain::trainer
