#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/csv_record.h"

namespace peertrain::trainer {

// Which of a CSV file's columns hold what, counting from 0.
struct CsvLayout {
  char delimiter = ',';
  std::vector<std::string> header;
  // Where the header's line starts, after any titles and comments.
  size_t header_offset = 0;
  // Whether quotes are only characters, as in most files with tabs.
  bool quotes_nothing = false;
  size_t text = 0;
  // Whether a row is a word, and `text` only numbers the sentences.
  bool lists_words = false;
  // Columns that name categories. More than one is ambiguous.
  std::vector<size_t> labels;
  // Whether a field there may name several.
  bool lists_labels = false;
  // Without `labels`: the columns that are each a category, with its value.
  std::vector<size_t> scores;
  // Whether one of those has a name such as "topic", and so could have been `labels`.
  bool doubts_scores = false;
  // Those that are not read, other than ids.
  std::vector<size_t> ignored;

  // The record that starts `rows`, as in ParseCsvRecord.
  CsvRecord Parse(std::string_view rows, bool more_follows) const {
    return (quotes_nothing ? ParseUnquotedRecord : ParseCsvRecord)(rows, delimiter, more_follows);
  }
};

// Nothing without a header that names a column of texts. Unless the file `is_known` to be CSV,
// that takes more evidence.
std::optional<CsvLayout> FindCsvLayout(std::string_view head, bool is_known);

// Whether it is "NaN", "NA" or the like, as programs write for an empty field.
bool MeansMissing(std::string_view text);

// Whether it starts with "# ", or is "#".
bool StartsAsComment(std::string_view line);

// Whether a line at a file's start is a title or the header: not blank, a comment or Excel's
// "sep=".
bool CouldBeTitle(std::string_view line);

// From 0 to 1, with a point or a comma; or true, false, yes or no.
std::optional<float> ParseScore(std::string_view text);

}  // namespace peertrain::trainer
