#include "formats/csv_record.h"

#include "formats/fields.h"
#include "formats/text_source.h"

namespace peertrain::trainer {
namespace {

// Reads from after an opening quote, and moves `at` to what follows the field.
CsvRecord::State ReadQuoted(std::string_view text, char delimiter, size_t& at, std::string& field) {
  while (true) {
    const size_t quote = text.find('"', at);
    if (quote == std::string_view::npos) return CsvRecord::State::kOpenQuote;
    field += text.substr(at, quote - at);
    at = quote + 1;
    if (!text.substr(at).starts_with('"')) break;
    field += text[at++];
  }
  while (at < text.size() && text[at] != delimiter && (text[at] == ' ' || text[at] == '\t')) ++at;
  const bool ends = at == text.size() || text[at] == delimiter || text[at] == '\n';
  return ends ? CsvRecord::State::kWhole : CsvRecord::State::kStrayQuote;
}

}  // namespace

bool CsvRecord::blank() const { return std::ranges::all_of(fields, IsBlank); }

CsvRecord ParseCsvRecord(std::string_view text, char delimiter, bool more_follows) {
  using State = CsvRecord::State;
  CsvRecord record;
  size_t at = text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
  do {
    std::string& field = record.fields.emplace_back();
    size_t end = std::min(text.find_first_not_of(' ', at), text.size());
    bool quoted = text.substr(end).starts_with('"');
    if (quoted) {
      const State state = ReadQuoted(text, delimiter, ++end, field);
      if (state == State::kOpenQuote && more_follows) return {State::kUnfinished};
      // Files with tabs mostly quote nothing, and their texts may start with a quote.
      if (state != State::kWhole && delimiter != '\t') return {state};
      quoted = state == State::kWhole;
    }
    if (!quoted) {
      for (end = at; end < text.size() && text[end] != delimiter && text[end] != '\n';) ++end;
      field = text.substr(at, end - at);
    }
    if (end == text.size() && more_follows) return {State::kUnfinished};
    at = end + 1;
  } while (at <= text.size() && text[at - 1] == delimiter);
  record.bytes = std::min(at, text.size());
  return record;
}

CsvRecord ParseUnquotedRecord(std::string_view text, char delimiter, bool more_follows) {
  const size_t end = text.find('\n');
  if (end == std::string_view::npos && more_follows) return {CsvRecord::State::kUnfinished};
  std::string_view line = text.substr(0, end);
  const size_t bytes = std::min(line.size() + 1, text.size());
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  Fields fields;
  SplitAt(line, delimiter, fields);
  CsvRecord record = {.bytes = bytes};
  record.fields.assign(fields.begin(), fields.end());
  return record;
}

bool HasBareQuote(std::string_view field) {
  if (field.size() >= 2 && field.starts_with('"') && field.ends_with('"')) {
    field = field.substr(1, field.size() - 2);
    for (size_t at = 0; (at = field.find('"', at)) != std::string_view::npos; at += 2) {
      if (!field.substr(at + 1).starts_with('"')) return true;
    }
    return false;
  }
  return field.find('"') != std::string_view::npos;
}

}  // namespace peertrain::trainer
