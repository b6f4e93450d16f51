#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace peertrain::trainer {

// A row of a CSV file, quoted as in RFC 4180.
struct CsvRecord {
  enum class State : uint8_t { kWhole, kUnfinished, kOpenQuote, kStrayQuote };

  State state = State::kWhole;
  std::vector<std::string> fields;
  // With the line's end.
  size_t bytes = 0;

  bool blank() const;
};

// The record that starts `text`. It is kUnfinished only if `more_follows`.
CsvRecord ParseCsvRecord(std::string_view text, char delimiter, bool more_follows);
// The same for a file in which quotes are only characters.
CsvRecord ParseUnquotedRecord(std::string_view text, char delimiter, bool more_follows);

// Whether a field, as the file has it, holds a quote that no CSV writer would have left so.
bool HasBareQuote(std::string_view field);

}  // namespace peertrain::trainer
