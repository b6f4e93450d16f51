#include "components/token_rows.h"

#include <iterator>

#include "base/check.h"

namespace peertrain::trainer {

void TokenRows::Clear() {
  for (const WordId word : distinct_) slot_of_[word] = kPadding;
  slot_of_.resize(words_.size(), kPadding);
  distinct_.clear();
  slots_.clear();
  tokens_.clear();
}

int32_t TokenRows::Add(const Doc& doc, int64_t begin, int64_t end) {
  PEERTRAIN_CHECK(doc.gold.empty() || doc.gold.size() == doc.words.size());
  if (slots_.empty()) AddSlots(doc, begin - margin_, begin);
  tokens_.resize(slots_.size() - margin_);
  const auto first = static_cast<int32_t>(tokens_.size());
  AddSlots(doc, begin, end + margin_);
  for (int64_t i = begin; i < end; ++i) {
    tokens_.push_back({.gold = doc.gold.empty() ? Tag{} : doc.gold[i],
                       .is_space = words_.is_space[doc.words[i]] != 0,
                       .continues = i + 1 < std::ssize(doc.words)});
  }
  return first;
}

void TokenRows::AddSlots(const Doc& doc, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) {
    if (i < 0 || i >= std::ssize(doc.words)) {
      slots_.push_back(kPadding);
      continue;
    }
    const WordId word = doc.words[i];
    PEERTRAIN_CHECK(word < slot_of_.size());
    if (slot_of_[word] == kPadding) {
      slot_of_[word] = static_cast<int32_t>(distinct_.size());
      distinct_.push_back(word);
    }
    slots_.push_back(slot_of_[word]);
  }
}

}  // namespace peertrain::trainer
