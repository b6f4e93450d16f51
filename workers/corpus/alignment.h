// Relates two ways of cutting one text.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "corpus/corpus.h"
#include "text/tokenizer.h"

namespace peertrain::trainer {

// For each token, the other side's tokens that share characters with it. Only whitespace can share
// none, since one side may hold a space as a token where the other holds it as a flag.
struct Alignment {
  std::vector<TokenRange> word_to_gold;
  std::vector<TokenRange> gold_to_word;
};

Alignment Align(std::string_view text, std::span<const TextToken> words,
                std::span<const TextToken> gold);

// The smallest range that covers overlaps[start, end).
TokenRange Project(std::span<const TokenRange> overlaps, int32_t start, int32_t end);

}  // namespace peertrain::trainer
