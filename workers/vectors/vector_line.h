#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace peertrain::trainer {

// A line of a text file of vectors: a word and numbers, between spaces or tabs. It is read from
// the right, since a word may have spaces in it or be a number.
class VectorLine {
 public:
  // `text` must outlive the use of the results.
  void Split(std::string_view text);

  bool is_blank() const { return fields_.empty(); }
  // Starts with "#", and is no vector of the word "#...", not even one of the wrong width.
  bool IsComment(int width) const;
  // Points into `text`.
  const std::vector<std::string_view>& fields() const { return fields_; }
  // The numbers that end the line, not counting its first field.
  int NaturalWidth() const;

  // Gives the cause alone if this is not a word and `width` numbers. The word may be empty.
  absl::Status Take(int width, std::string_view& word, std::span<const float>& numbers) const;

 private:
  std::string_view text_;
  std::vector<std::string_view> fields_;
  // Of the fields after the last that is no number.
  std::vector<float> numbers_;
};

}  // namespace peertrain::trainer
