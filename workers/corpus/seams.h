// Where a long document is cut into pieces.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "schema/doc.h"
#include "text/tokenizer.h"

namespace peertrain::trainer {

// The place before a word, from worst to best for a cut.
enum class Seam : uint8_t { kInEntity, kInSentence, kBetweenSentences };

// One per word. `gold` may be empty. Without `sentence_starts`, which count words, sentences are
// guessed from full stops and line ends.
std::vector<Seam> FindSeams(std::string_view text, std::span<const TextToken> words,
                            std::span<const Tag> gold, std::span<const int32_t> sentence_starts);

// Covers the words with pieces of about equal length, up to `most`. Only a piece that is one entity
// can be longer. Requires most > 0.
std::vector<TokenRange> CutAtSeams(std::span<const Seam> seams, int32_t most);

}  // namespace peertrain::trainer
