#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <span>

#include "base/check.h"

namespace peertrain::trainer {
namespace {

struct CharRange {
  char32_t first;
  char32_t last;
};

// Unicode properties that utf8proc lacks. Numeric_Type=Digit:
constexpr CharRange kOtherDigits[] = {
    {0xB2, 0xB3},       {0xB9, 0xB9},       {0x1369, 0x1371},   {0x19DA, 0x19DA},
    {0x2070, 0x2070},   {0x2074, 0x2079},   {0x2080, 0x2089},   {0x2460, 0x2468},
    {0x2474, 0x247C},   {0x2488, 0x2490},   {0x24EA, 0x24EA},   {0x24F5, 0x24FD},
    {0x24FF, 0x24FF},   {0x2776, 0x277E},   {0x2780, 0x2788},   {0x278A, 0x2792},
    {0x10A40, 0x10A43}, {0x10E60, 0x10E68}, {0x11052, 0x1105A}, {0x1F100, 0x1F10A}};
// Other_Lowercase:
constexpr CharRange kOtherLower[] = {
    {0xAA, 0xAA},       {0xBA, 0xBA},       {0x2B0, 0x2B8},     {0x2C0, 0x2C1},    {0x2E0, 0x2E4},
    {0x345, 0x345},     {0x37A, 0x37A},     {0x1D2C, 0x1D6A},   {0x1D78, 0x1D78},  {0x1D9B, 0x1DBF},
    {0x2071, 0x2071},   {0x207F, 0x207F},   {0x2090, 0x209C},   {0x2170, 0x217F},  {0x24D0, 0x24E9},
    {0x2C7C, 0x2C7D},   {0xA69C, 0xA69D},   {0xA770, 0xA770},   {0xA7F8, 0xA7F9},  {0xAB5C, 0xAB5F},
    {0x10780, 0x10780}, {0x10783, 0x10785}, {0x10787, 0x107B0}, {0x107B2, 0x107BA}};
// Other_Uppercase:
constexpr CharRange kOtherUpper[] = {
    {0x2160, 0x216F}, {0x24B6, 0x24CF}, {0x1F130, 0x1F149}, {0x1F150, 0x1F169}, {0x1F170, 0x1F189}};
// The punctuation that is Case_Ignorable:
constexpr CharRange kMidWord[] = {
    {0x27, 0x27},     {0x2E, 0x2E},     {0x3A, 0x3A},     {0xB7, 0xB7},
    {0x387, 0x387},   {0x55F, 0x55F},   {0x5F4, 0x5F4},   {0x2018, 0x2019},
    {0x2024, 0x2024}, {0x2027, 0x2027}, {0xFE13, 0xFE13}, {0xFE52, 0xFE52},
    {0xFE55, 0xFE55}, {0xFF07, 0xFF07}, {0xFF0E, 0xFF0E}, {0xFF1A, 0xFF1A}};

constexpr char32_t kDottedCapitalI = 0x130;
constexpr char32_t kCapitalSigma = 0x3A3;
constexpr char32_t kFinalSigma = 0x3C2;

bool In(std::span<const CharRange> ranges, char32_t c) {
  for (const CharRange& range : ranges) {
    if (c <= range.last) return c >= range.first;
  }
  return false;
}

const utf8proc_uint8_t* Bytes(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

utf8proc_category_t Category(char32_t c) { return utf8proc_category(static_cast<int32_t>(c)); }

bool IsCased(char32_t c) { return IsUpper(c) || IsLower(c) || IsTitle(c); }

bool IsCaseIgnorable(char32_t c) {
  const utf8proc_category_t category = Category(c);
  return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
         category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
         category == UTF8PROC_CATEGORY_SK || In(kMidWord, c);
}

bool CasedFollows(std::string_view text, size_t offset) {
  while (offset < text.size()) {
    const char32_t c = NextChar(text, offset);
    if (!IsCaseIgnorable(c)) return IsCased(c);
  }
  return false;
}

bool CasedPrecedes(std::string_view text, size_t offset) {
  while (offset > 0) {
    offset = PreviousOffset(text, offset);
    size_t next = offset;
    const char32_t c = NextChar(text, next);
    if (!IsCaseIgnorable(c)) return IsCased(c);
  }
  return false;
}

bool IsContinuation(char byte) { return (byte & 0xC0) == 0x80; }

}  // namespace

bool IsValidUtf8(std::string_view text) {
  for (size_t offset = 0; offset < text.size();) {
    if (static_cast<unsigned char>(text[offset]) < 0x80) {
      ++offset;
      continue;
    }
    utf8proc_int32_t c = 0;
    const auto size = utf8proc_iterate(Bytes(text) + offset, text.size() - offset, &c);
    if (size <= 0) return false;
    offset += size;
  }
  return true;
}

char32_t DecodeMultibyte(std::string_view text, size_t& offset) {
  utf8proc_int32_t c = 0;
  const auto size = utf8proc_iterate(Bytes(text) + offset, text.size() - offset, &c);
  PEERTRAIN_CHECK(size > 0);
  offset += size;
  return c;
}

size_t PreviousOffset(std::string_view text, size_t offset) {
  do {
    --offset;
  } while (IsContinuation(text[offset]));
  return offset;
}

size_t CountChars(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), IsContinuation);
}

bool IsSpaceBeyondAscii(char32_t c) {
  const utf8proc_property_t& property = *utf8proc_get_property(static_cast<int32_t>(c));
  return property.category == UTF8PROC_CATEGORY_ZS ||
         property.bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         property.bidi_class == UTF8PROC_BIDI_CLASS_B ||
         property.bidi_class == UTF8PROC_BIDI_CLASS_S;
}

bool IsAlpha(char32_t c) {
  const utf8proc_category_t category = Category(c);
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
}

bool IsDigit(char32_t c) { return Category(c) == UTF8PROC_CATEGORY_ND || In(kOtherDigits, c); }
bool IsUpper(char32_t c) { return Category(c) == UTF8PROC_CATEGORY_LU || In(kOtherUpper, c); }
bool IsLower(char32_t c) { return Category(c) == UTF8PROC_CATEGORY_LL || In(kOtherLower, c); }
bool IsTitle(char32_t c) { return Category(c) == UTF8PROC_CATEGORY_LT; }

bool IsPunct(char32_t c) {
  const utf8proc_category_t category = Category(c);
  return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO;
}

bool IsCurrency(char32_t c) { return Category(c) == UTF8PROC_CATEGORY_SC; }

bool AllChars(std::string_view text, bool (*test)(char32_t)) {
  for (size_t offset = 0; offset < text.size();) {
    if (!test(NextChar(text, offset))) return false;
  }
  return true;
}

bool AnyChar(std::string_view text, bool (*test)(char32_t)) {
  for (size_t offset = 0; offset < text.size();) {
    if (test(NextChar(text, offset))) return true;
  }
  return false;
}

std::string ToLower(std::string_view text) {
  std::string lower;
  lower.reserve(text.size());
  for (size_t offset = 0; offset < text.size();) {
    const size_t start = offset;
    char32_t c = NextChar(text, offset);
    if (c == kDottedCapitalI) {
      lower += "i\u0307";
      continue;
    }
    if (c == kCapitalSigma && CasedPrecedes(text, start) && !CasedFollows(text, offset)) {
      c = kFinalSigma;
    }
    utf8proc_uint8_t bytes[4];
    const auto size = utf8proc_encode_char(utf8proc_tolower(static_cast<int32_t>(c)), bytes);
    lower.append(reinterpret_cast<const char*>(bytes), size);
  }
  return lower;
}

}  // namespace peertrain::trainer
