#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "text/string_id.h"

namespace peertrain::trainer {

// Numbers distinct strings in order of appearance. It is asked about every word of a corpus, and
// most words are short enough to be their own 64-bit key, with no text to hash or compare.
class StringNumbers {
 public:
  // A lookup is mostly a wait for memory, unless Prefetch came about this many lookups before it.
  static constexpr size_t kLookAhead = 8;

  void Prefetch(std::string_view text) const { numbers_.prefetch(KeyOf(text)); }

  // A new string gets size(), as it was before the call.
  uint32_t Intern(std::string_view text) {
    for (uint64_t key = KeyOf(text);; key = (key + 1) | kHashed) {
      const auto [found, is_new] = numbers_.try_emplace(key, size());
      if (is_new) {
        texts_ += text;
        starts_.push_back(texts_.size());
      }
      if (key < kHashed || At(found->second) == text) return found->second;
    }
  }

  std::string_view At(uint32_t number) const {
    return {texts_.data() + starts_[number], starts_[number + 1] - starts_[number]};
  }

  uint32_t size() const { return static_cast<uint32_t>(starts_.size() - 1); }

  // The memory that it has touched.
  int64_t bytes() const {
    return numbers_.capacity() * (sizeof(decltype(numbers_)::value_type) + 1) + texts_.size() +
           starts_.size() * sizeof(size_t);
  }

 private:
  static constexpr uint64_t kHashed = uint64_t{1} << 63;

  // Of a short text: its bytes, below their count. Loads of fixed size that overlap spare a call of
  // memcpy.
  static uint64_t KeyOf(std::string_view text) {
    const size_t size = text.size();
    if (size >= sizeof(uint64_t)) return Hash64(text, 0) | kHashed;
    const auto load = [&](size_t offset, auto part) {
      std::memcpy(&part, &text[offset], sizeof(part));
      return uint64_t{part} << (8 * offset);
    };
    const uint64_t count = uint64_t{size} << 56;
    if (size >= 4) return count | load(0, uint32_t{}) | load(size - 4, uint32_t{});
    if (size == 0) return count;
    return count | load(0, uint8_t{}) | load(size / 2, uint8_t{}) | load(size - 1, uint8_t{});
  }

  absl::flat_hash_map<uint64_t, uint32_t> numbers_;
  std::string texts_;
  std::vector<size_t> starts_ = {0};
};

}  // namespace peertrain::trainer
