#include "formats/column_dialect.h"

#include "absl/strings/str_replace.h"
#include "formats/csv_record.h"
#include "formats/text_source.h"

namespace peertrain::trainer {

void ColumnDialect::Split(std::string_view line, Fields& fields,
                          std::vector<std::string>& unquoted) const {
  if (delimiter == 0) return padded ? SplitAtBlanks(line, fields) : SplitRow(line, fields);
  CsvRecord record = ParseCsvRecord(line, delimiter, /*more_follows=*/false);
  if (record.state != CsvRecord::State::kWhole) return fields.assign(1, line);
  unquoted = std::move(record.fields);
  fields.clear();
  for (const std::string& field : unquoted) fields.push_back(Stripped(field));
}

WordUnquoter::WordUnquoter(std::string_view head) {
  Fields fields;
  while (!head.empty() && !has_bare_quotes_) {
    const std::string_view line = TakeLine(head);
    if (line.starts_with("# ") || line.find('"') == std::string_view::npos) continue;
    SplitRow(line, fields);
    has_bare_quotes_ = std::ranges::any_of(fields, HasBareQuote);
  }
}

std::string_view WordUnquoter::Unquoted(std::string_view word) {
  if (has_bare_quotes_ || !word.starts_with('"')) return word;
  has_bare_quotes_ = HasBareQuote(word);
  if (has_bare_quotes_) return word;
  const std::string_view inside = word.substr(1, word.size() - 2);
  if (inside.find('"') == std::string_view::npos) return word;
  return word_ = absl::StrReplaceAll(std::string(inside), {{"\"\"", "\""}});
}

}  // namespace peertrain::trainer
