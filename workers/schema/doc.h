#pragma once

#include <cstdint>
#include <vector>

namespace peertrain::trainer {

// A row of the WordTable.
using WordId = uint32_t;

// What the model sees of each distinct word, so that features are computed once per word.
struct WordTable {
  int attrs = 0;
  // [words, attrs]: the 64-bit value of each of ModelSpec::attrs, as spaCy's Doc.to_array gives it.
  std::vector<uint64_t> features;
  // [words]
  std::vector<uint8_t> is_space;

  int64_t size() const { return static_cast<int64_t>(is_space.size()); }
};

// Numbered as in spaCy's `moves` file.
enum class Move : uint8_t { kMissing, kBegin, kIn, kLast, kUnit, kOut };

inline constexpr int16_t kNoLabel = -1;
// Few enough that the 4n + 2 classes can be numbered in 16 bits too.
inline constexpr int kMaxLabels = 8000;

// A token's place in an entity, or one of the NER's classes.
struct Tag {
  Move move = Move::kMissing;
  // An index into the pipeline's labels.
  int16_t label = kNoLabel;

  bool operator==(const Tag&) const = default;
};

// A document as the tokenizer cut it.
struct Doc {
  std::vector<WordId> words;
  // One per word for training; empty in text that is only predicted.
  std::vector<Tag> gold;
};

// Tokens [start, end) of a Doc.
struct Entity {
  int32_t start = 0;
  int32_t end = 0;
  int16_t label = kNoLabel;

  bool operator==(const Entity&) const = default;
};

}  // namespace peertrain::trainer
