#include "formats/column_ids.h"

#include "absl/strings/ascii.h"

namespace peertrain::trainer {
namespace {

// "2-7" is "2-" and 7.
struct NumberedId {
  explicit NumberedId(std::string_view id)
      : stem(id.substr(0, id.find_last_not_of("0123456789") + 1)),
        number(ParseIndex(id.substr(stem.size())).value_or(-1)) {}

  std::string_view stem;
  // -1 without one.
  int32_t number;
};

}  // namespace

void IdTally::Add(std::string_view field) {
  if (field.empty()) field = last_;
  const int32_t number = NumberedId(field).number;
  const bool is_low = number == 0 || number == 1;
  if (rows_++ == 0) starts_low_ = is_low;
  with_digits_ += std::ranges::any_of(field, absl::ascii_isdigit);
  ordered_ += is_low || (number > 0 && number >= NumberedId(last_).number);
  if (field == last_) {
    ++repeats_;
  } else {
    last_ = field;
  }
}

bool SentenceIds::Changes(const Fields& fields) {
  bool changes = false;
  for (size_t i = 0; i < columns_.size(); ++i) {
    if (columns_[i].column >= fields.size()) continue;
    const std::string_view field = fields[columns_[i].column];
    if (field.empty() || field == last_[i]) continue;
    const NumberedId id(field), last(last_[i]);
    const bool goes_on =
        columns_[i].counts_words && id.stem == last.stem && id.number > last.number;
    changes |= !goes_on && !last_[i].empty();
    last_[i] = field;
  }
  return changes;
}

}  // namespace peertrain::trainer
