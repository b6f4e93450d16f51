// How the lines of a file of columns are cut into fields.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/fields.h"

namespace peertrain::trainer {

struct ColumnDialect {
  // Where fields are divided and quoted as in CSV. Otherwise 0, for tabs or spaces.
  char delimiter = 0;
  // Whether tabs only line the columns up, so that two of them enclose no field.
  bool padded = false;

  // `fields` may point into `unquoted`. A line with a broken quote gives itself as its one field.
  void Split(std::string_view line, Fields& fields, std::vector<std::string>& unquoted) const;
};

// Undoes the quoting of a CSV writer that quotes only what it must, and so saves the word " as
// """". A file that shows a quote in any other form has no such quoting.
class WordUnquoter {
 public:
  explicit WordUnquoter(std::string_view head);

  // Valid until the next call.
  std::string_view Unquoted(std::string_view word);

 private:
  bool has_bare_quotes_ = false;
  std::string word_;
};

}  // namespace peertrain::trainer
