// Columns that hold no words, but the ids of documents, sentences or tokens.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/fields.h"

namespace peertrain::trainer {

// Judges a column by its first values.
class IdTally {
 public:
  void Add(std::string_view field);
  // At a blank line, after which ids may start anew.
  void Break() { last_.clear(); }

  // Nearly all values have a digit.
  bool has_digits() const { return 5 * with_digits_ >= 4 * rows_ && rows_ > 0; }
  // They end in numbers that rise or start anew, as 7, "doc7" and "2-7" do.
  bool is_ordered() const { return 5 * ordered_ >= 4 * rows_ && (rows_ > 1 || starts_low_); }
  // Rows share a value, as those of a sentence do. An empty field repeats the one above.
  bool has_runs() const { return repeats_ > 0 && 4 * repeats_ >= rows_; }
  bool is_id() const { return is_ordered() || (rows_ > 2 && 2 * repeats_ > rows_); }

 private:
  int rows_ = 0;
  int with_digits_ = 0;
  int ordered_ = 0;
  int repeats_ = 0;
  bool starts_low_ = false;
  std::string last_;
};

struct IdColumn {
  size_t column = 0;
  // Whether it counts a sentence's words, as in "1, 2, 1" or "1-1, 1-2, 2-1". Otherwise they all
  // have the same value.
  bool counts_words = false;
};

// Finds the ends of sentences by their ids.
class SentenceIds {
 public:
  explicit SentenceIds(std::vector<IdColumn> columns)
      : columns_(std::move(columns)), last_(columns_.size()) {}

  bool empty() const { return columns_.empty(); }
  // Whether this row is of another sentence than the last. False when given a row once more.
  bool Changes(const Fields& fields);

 private:
  std::vector<IdColumn> columns_;
  std::vector<std::string> last_;
};

}  // namespace peertrain::trainer
