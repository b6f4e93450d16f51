#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace peertrain::trainer {

// A row of the WordTable.
using WordId = uint32_t;

// What the model sees of each distinct word, so that features are computed once per word.
struct WordTable {
  int attrs = 0;
  // [words, attrs]: the 64-bit value of each of ModelSpec::attrs(), as in spaCy's Doc.to_array.
  std::vector<uint64_t> features;
  // [words]
  std::vector<uint8_t> is_space;
  // Valid until the table grows.
  std::function<std::string_view(WordId)> spelling;

  int64_t size() const { return static_cast<int64_t>(is_space.size()); }
  uint64_t Feature(WordId word, int column) const {
    return features[int64_t{word} * attrs + column];
  }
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

// The annotation that puts each word in one class.
enum WordTask : uint8_t { kTagTask, kMorphTask, kSentenceTask };
inline constexpr WordTask kWordTasks[] = {kTagTask, kMorphTask, kSentenceTask};

template <typename T>
using ByWordTask = std::array<T, std::size(kWordTasks)>;

// The two labels of kSentenceTask.
inline constexpr int16_t kInSentence = 0;
inline constexpr int16_t kStartsSentence = 1;

// The names that a job's label numbers stand for. Reading a corpus appends those that are new.
struct Labels {
  std::vector<std::string> entities;
  // kMorphTask's are a morphologizer's: the features and "POS=...", sorted, between bars.
  ByWordTask<std::vector<std::string>> classes = {{{}, {}, {"I", "S"}}};
  std::vector<std::string> categories;
};

struct CategoryValue {
  // An index into Labels::categories.
  int16_t label = kNoLabel;
  float value = 0;

  bool operator==(const CategoryValue&) const = default;
};

// A document as the tokenizer cut it, or a piece of one.
struct Doc {
  std::vector<WordId> words;
  // Each of these four has one entry per word, or none where it is not annotated or not needed.
  std::vector<Tag> gold;
  // kNoLabel where it is missing.
  ByWordTask<std::vector<int16_t>> classes;

  std::vector<CategoryValue> categories;
  // Whether the categories that are not listed are 0, as opposed to unknown.
  bool lists_all_categories = false;

  // In a piece, this many words at either end are only the encoder's context: they are neither
  // learned from nor counted.
  int32_t context_before = 0;
  int32_t context_after = 0;
};

// Tokens [start, end); empty if start == end.
struct TokenRange {
  int32_t start = 0;
  int32_t end = 0;

  bool operator==(const TokenRange&) const = default;
};

// Tokens [start, end) of a Doc.
struct Entity {
  int32_t start = 0;
  int32_t end = 0;
  int16_t label = kNoLabel;

  bool operator==(const Entity&) const = default;
};

// What a pipeline's components say of a Doc. A part is empty without its component.
struct Prediction {
  std::vector<Entity> entities;
  // One per word.
  ByWordTask<std::vector<int16_t>> classes;
  // The scores of the first of Labels::categories: those that the model knows.
  std::vector<float> categories;

  bool operator==(const Prediction&) const = default;
};

}  // namespace peertrain::trainer
