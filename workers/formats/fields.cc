#include "formats/fields.h"

#include "text/unicode.h"

namespace peertrain::trainer {

bool IsBlank(std::string_view text) {
  if (!text.empty() && text[0] > ' ' && text[0] <= '~') return false;
  return AllChars(text, IsSpace);
}

std::string_view Stripped(std::string_view text) {
  for (size_t next = 0; !text.empty() && IsSpace(NextChar(text, next)); next = 0) {
    text.remove_prefix(next);
  }
  while (!text.empty()) {
    const size_t last = PreviousOffset(text, text.size());
    if (!IsBlank(text.substr(last))) break;
    text = text.substr(0, last);
  }
  return text;
}

std::optional<int32_t> ParseIndex(std::string_view text) {
  if (text.empty() || text.size() > 9) return std::nullopt;
  int32_t index = 0;
  for (const char digit : text) {
    if (digit < '0' || digit > '9') return std::nullopt;
    index = 10 * index + (digit - '0');
  }
  return index;
}

[[gnu::flatten]] void SplitAt(std::string_view text, char separator, Fields& fields) {
  fields.clear();
  size_t begin = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != separator) continue;
    fields.emplace_back(text.data() + begin, i - begin);
    begin = i + 1;
  }
  fields.push_back(text.substr(begin));
}

void SplitAtBlanks(std::string_view line, Fields& fields) {
  fields.clear();
  size_t begin = 0;
  for (size_t i = 0; i <= line.size(); ++i) {
    if (i < line.size() && line[i] != ' ' && line[i] != '\t') continue;
    if (i > begin) fields.emplace_back(line.data() + begin, i - begin);
    begin = i + 1;
  }
}

void SplitRow(std::string_view line, Fields& fields) {
  while (line.ends_with('\t') || line.ends_with(' ')) line.remove_suffix(1);
  SplitAt(line, '\t', fields);
  if (fields.size() == 1) return SplitAtBlanks(line, fields);
  for (std::string_view& field : fields) {
    while (field.starts_with(' ')) field.remove_prefix(1);
    while (field.ends_with(' ')) field.remove_suffix(1);
  }
}

}  // namespace peertrain::trainer
