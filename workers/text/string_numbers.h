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
  // A new string gets size(), as it was before the call.
  uint32_t Intern(std::string_view text) {
    const bool is_own_key = text.size() < sizeof(uint64_t);
    const uint64_t key = is_own_key ? OwnKey(text) : Hash64(text, 0) | kHashed;
    Recent& recent = recent_[key * kSpread >> (64 - kRecentBits)];
    if (recent.key != key || (!is_own_key && At(recent.number) != text)) {
      recent = {key, FindOrAdd(text, key)};
    }
    return recent.number;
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
  static constexpr uint64_t kNoKey = kHashed - 1;
  static constexpr uint64_t kSpread = 0x9E3779B97F4A7C15;
  static constexpr int kRecentBits = 14;

  struct Recent {
    uint64_t key = kNoKey;
    uint32_t number = 0;
  };

  uint32_t FindOrAdd(std::string_view text, uint64_t key) {
    for (;; key = (key + 1) | kHashed) {
      const auto [found, is_new] = numbers_.try_emplace(key, size());
      if (is_new) {
        texts_ += text;
        starts_.push_back(texts_.size());
      }
      if (key < kHashed || At(found->second) == text) return found->second;
    }
  }

  // The bytes, below their count. Loads of fixed size that overlap spare a call of memcpy.
  static uint64_t OwnKey(std::string_view text) {
    const size_t size = text.size();
    const auto load = [&](size_t offset, auto part) {
      std::memcpy(&part, &text[offset], sizeof(part));
      return uint64_t{part} << (8 * offset);
    };
    const uint64_t count = uint64_t{size} << 56;
    if (size >= 4) return count | load(0, uint32_t{}) | load(size - 4, uint32_t{});
    if (size == 0) return count;
    return count | load(0, uint8_t{}) | load(size / 2, uint8_t{}) | load(size - 1, uint8_t{});
  }

  // The common words, close together, since they lie scattered in a large `numbers_`.
  std::vector<Recent> recent_{size_t{1} << kRecentBits};
  absl::flat_hash_map<uint64_t, uint32_t> numbers_;
  std::string texts_;
  std::vector<size_t> starts_ = {0};
};

}  // namespace peertrain::trainer
