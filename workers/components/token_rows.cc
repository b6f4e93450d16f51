#include "components/token_rows.h"

#include <iterator>

#include "base/check.h"

namespace peertrain::trainer {

void TokenRows::Clear() {
  for (const WordId word : distinct_) slot_of_[word] = kPadding;
  slot_of_.resize(words_.size(), kPadding);
  distinct_.clear();
  slots_.clear();
}

int32_t TokenRows::Add(std::span<const WordId> doc, int64_t begin, int64_t end) {
  if (slots_.empty()) AddSlots(doc, begin - margin_, begin);
  const auto first = static_cast<int32_t>(std::ssize(slots_) - margin_);
  AddSlots(doc, begin, end + margin_);
  return first;
}

void TokenRows::AddSlots(std::span<const WordId> doc, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) {
    if (i < 0 || i >= std::ssize(doc)) {
      slots_.push_back(kPadding);
      continue;
    }
    const WordId word = doc[i];
    PEERTRAIN_CHECK(word < slot_of_.size());
    if (slot_of_[word] == kPadding) {
      slot_of_[word] = static_cast<int32_t>(distinct_.size());
      distinct_.push_back(word);
    }
    slots_.push_back(slot_of_[word]);
  }
}

}  // namespace peertrain::trainer
