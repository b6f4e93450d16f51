#include "text/features.h"

#include "base/status.h"
#include "io/files.h"
#include "schema/model_spec.h"
#include "text/spacy_tables.h"
#include "text/string_id.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

uint64_t Orth(const Word& word) { return StringId(word.text); }
uint64_t Lower(const Word& word) { return StringId(ToLower(word.text)); }
uint64_t Length(const Word& word) { return CountChars(word.text); }
uint64_t SpaceFollows(const Word& word) { return word.space_follows; }

uint64_t Norm(const Word& word) {
  if (word.norm != nullptr) return StringId(*word.norm);
  const std::optional<std::string_view> base = FindBaseNorm(word.text);
  return base ? StringId(*base) : Lower(word);
}

uint64_t Prefix(const Word& word) {
  size_t end = 0;
  NextChar(word.text, end);
  return StringId(word.text.substr(0, end));
}

uint64_t Suffix(const Word& word) {
  size_t begin = word.text.size();
  for (int i = 0; i < 3 && begin > 0; ++i) begin = PreviousOffset(word.text, begin);
  return StringId(word.text.substr(begin));
}

// "Xxxxx-dd" for "Naloxone-12".
uint64_t Shape(const Word& word) {
  constexpr size_t kLongWord = 100;
  constexpr int kLongestRun = 4;
  if (CountChars(word.text) >= kLongWord) return StringId("LONG");
  std::string shape;
  std::string_view previous;
  int run = 0;
  for (size_t offset = 0; offset < word.text.size();) {
    const size_t begin = offset;
    const char32_t c = NextChar(word.text, offset);
    std::string_view mark = word.text.substr(begin, offset - begin);
    if (IsAlpha(c)) {
      mark = IsUpper(c) ? "X" : "x";
    } else if (IsDigit(c)) {
      mark = "d";
    }
    run = mark == previous ? run + 1 : 1;
    previous = mark;
    if (run <= kLongestRun) shape += mark;
  }
  return StringId(shape);
}

template <bool (*kTest)(char32_t)>
uint64_t All(const Word& word) {
  return AllChars(word.text, kTest);
}

bool IsAscii(char32_t c) { return c < 0x80; }

// Has a character of one case and none of the others.
template <bool (*kCase)(char32_t), bool (*kOpposite)(char32_t)>
uint64_t OnlyCase(const Word& word) {
  return AnyChar(word.text, kCase) && !AnyChar(word.text, kOpposite) &&
         !AnyChar(word.text, IsTitle);
}

// Has cased characters, and just the first of each run of them is a capital.
uint64_t TitleCase(const Word& word) {
  bool any_cased = false;
  bool in_run = false;
  for (size_t offset = 0; offset < word.text.size();) {
    const char32_t c = NextChar(word.text, offset);
    const bool capital = IsUpper(c) || IsTitle(c);
    const bool cased = capital || IsLower(c);
    if (cased && capital == in_run) return 0;
    in_run = cased;
    any_cased |= cased;
  }
  return any_cased;
}

// Eight of the sequence first byte, last, second, last but one and so on, filled up with 255.
template <size_t kSkipped>
uint64_t EdgeBytes(const Word& word) {
  const size_t size = word.text.size();
  uint64_t bytes = 0;
  for (size_t i = kSkipped; i < kSkipped + 8; ++i) {
    const uint8_t byte = i >= size ? 255 : word.text[i % 2 == 0 ? i / 2 : size - 1 - i / 2];
    bytes |= uint64_t{byte} << (8 * (i - kSkipped));
  }
  return bytes;
}

struct NamedFeature {
  const char* attr;
  Feature feature;
};

constexpr NamedFeature kFeatures[] = {
    {"ORTH", Orth},
    {"LOWER", Lower},
    {"NORM", Norm},
    {"PREFIX", Prefix},
    {"SUFFIX", Suffix},
    {"SHAPE", Shape},
    {"LENGTH", Length},
    {"SPACY", SpaceFollows},
    {"IS_ALPHA", All<IsAlpha>},
    {"IS_ASCII", All<IsAscii>},
    {"IS_CURRENCY", All<IsCurrency>},
    {"IS_DIGIT", All<IsDigit>},
    {"IS_LOWER", OnlyCase<IsLower, IsUpper>},
    {"IS_PUNCT", All<IsPunct>},
    {"IS_SPACE", All<IsSpace>},
    {"IS_TITLE", TitleCase},
    {"IS_UPPER", OnlyCase<IsUpper, IsLower>},
};

}  // namespace

absl::StatusOr<Feature> FindFeature(const std::string& attr) {
  if (attr == kEdgeBytesAttrs[0]) return EdgeBytes<0>;
  if (attr == kEdgeBytesAttrs[1]) return EdgeBytes<8>;
  std::string known;
  for (const NamedFeature& named : kFeatures) {
    if (attr == named.attr) return named.feature;
    absl::StrAppend(&known, known.empty() ? "" : ", ", named.attr);
  }
  return BadInput("the attribute ", Quoted(attr), " cannot be embedded. Use some of ", known, ".");
}

}  // namespace peertrain::trainer
