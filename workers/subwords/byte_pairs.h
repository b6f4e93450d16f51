#pragma once

#include <memory>

#include "subwords/piece_model.h"
#include "subwords/tokenizer_spec.h"

namespace peertrain::trainer {

// How a byte-level vocabulary spells a space.
inline constexpr char32_t kSpelledSpace = U'\u0120';

// RoBERTa's: words are those of GPT-2's pattern, and their bytes are merged pair by pair.
std::unique_ptr<PieceModel> MakeBytePairs(const TokenizerSpec& spec);

bool HasEveryByte(const SubwordIds& vocabulary);

}  // namespace peertrain::trainer
