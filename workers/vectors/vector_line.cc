#include "vectors/vector_line.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "io/files.h"
#include "vectors/npy.h"

namespace peertrain::trainer {
namespace {

bool IsGap(char c) { return c == ' ' || c == '\t' || c == '\r'; }

// Slower than from_chars, but takes a plus sign, and what is beyond a double's range.
bool ParseRareNumber(std::string_view field, double& value) {
  return absl::SimpleAtod({field.data(), field.size()}, &value);
}

bool AllDigits(std::string_view field) {
  return std::all_of(field.begin(), field.end(), [](char c) { return absl::ascii_isdigit(c); });
}

}  // namespace

void VectorLine::Split(std::string_view text) {
  text_ = text;
  fields_.clear();
  numbers_.clear();
  const char* end = text.data() + text.size();
  for (const char* at = text.data(); (at = std::find_if_not(at, end, IsGap)) != end;) {
    // By way of a double, as in NumPy, so that spaCy gets the same floats from the file.
    double value = 0;
    const auto [stop, error] = std::from_chars(at, end, value);
    const char* field_end = std::find_if(stop, end, IsGap);
    const std::string_view field(at, field_end - at);
    if ((error == std::errc() && stop == field_end) || ParseRareNumber(field, value)) {
      numbers_.push_back(NarrowToFloat(value));
    } else {
      numbers_.clear();
    }
    fields_.push_back(field);
    at = field_end;
  }
}

int VectorLine::NaturalWidth() const {
  return static_cast<int>(std::min(numbers_.size(), fields_.size() - 1));
}

bool VectorLine::IsComment(int width) const {
  if (!fields_[0].starts_with('#')) return false;
  if (width > 0 && numbers_.size() >= width) return false;
  double ignored = 0;
  if (fields_.size() == 1 || !ParseRareNumber(fields_[1], ignored)) return true;
  return fields_[0] == "#" && numbers_.empty();
}

absl::Status VectorLine::Take(int width, std::string_view& word,
                              std::span<const float>& numbers) const {
  // spaCy has vectors for tokens of whitespace.
  const bool is_of_space = fields_.size() == width && numbers_.size() == width && IsGap(text_[0]);
  const bool has_word = fields_.size() > width || is_of_space;
  if (numbers_.size() < width && numbers_.size() + 1 < fields_.size()) {
    return BadInput(Quoted(fields_[fields_.size() - numbers_.size() - 1]), " is no number");
  }
  const size_t word_fields = fields_.size() - width;
  // "Windows 95" is a word, if it is plain where the vector starts.
  const bool has_extra = numbers_.size() > width && word_fields > 1 &&
                         (!AllDigits(fields_[word_fields - 1]) || AllDigits(fields_[word_fields]));
  if (!has_word || has_extra) {
    return BadInput(Quoted(fields_[0]), " has ", NaturalWidth(), " numbers, not ", width);
  }
  numbers = std::span(numbers_).last(width);
  if (is_of_space) {
    word = {text_.data(), fields_[0].data() - 1};
  } else {
    const std::string_view last = fields_[word_fields - 1];
    word = {fields_[0].data(), last.data() + last.size()};
  }
  return absl::OkStatus();
}

}  // namespace peertrain::trainer
