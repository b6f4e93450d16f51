// A tokenizer as its files describe it, checked and with every token's id settled.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "text/string_map.h"

namespace peertrain::trainer {

// Many times any real vocabulary, yet a table by id stays small.
inline constexpr int32_t kMaxSubwordId = (1 << 22) - 1;

using SubwordIds = StringMap<int32_t>;

enum class SubwordModel { kWordPiece, kBytePairs };

// By default, nothing changes.
struct NormalizerOptions {
  bool clean_text = false;
  bool chinese_chars = false;
  bool strip_accents = false;
  bool lowercase = false;
};

struct WordPieceOptions {
  // What the pieces within a word start with.
  std::string prefix = "##";
  int32_t max_word_chars = 100;
};

struct Merge {
  int32_t left = 0;
  int32_t right = 0;
  int32_t merged = 0;
};

// A token that is cut out of the text before the model sees it.
struct AddedToken {
  std::string content;
  int32_t id = 0;
  bool special = false;
  // It is looked for in the normalized text.
  bool normalized = false;
  bool single_word = false;
  // It takes in the white space on that side.
  bool lstrip = false;
  bool rstrip = false;
  // It is found, but left to the model.
  bool passed_over = false;
};

struct PostProcessing {
  std::vector<int32_t> ids_before;
  std::vector<int32_t> ids_after;
  bool trim_offsets = false;
  // The first piece's one leading space is not trimmed, since the text may not have had it.
  bool keep_prefix_space = false;
};

struct TokenizerSpec {
  SubwordModel model = SubwordModel::kWordPiece;
  SubwordIds vocabulary;
  // WordPiece always has one.
  std::optional<int32_t> unknown_id;
  NormalizerOptions normalizer;
  WordPieceOptions word_piece;
  // The earliest is applied first.
  std::vector<Merge> merges;
  bool add_prefix_space = false;
  std::vector<AddedToken> added;
  PostProcessing post;
  int64_t max_length = 0;
};

}  // namespace peertrain::trainer
