// RoBERTa's pieces hold the space before a word, which their offsets leave out.
#pragma once

#include <cstdint>
#include <string_view>

#include "schema/subword.h"

namespace peertrain::trainer {

// How many characters of white space a token starts and ends with.
struct SpaceMargins {
  int32_t leading = 0;
  int32_t trailing = 0;
};

SpaceMargins MarginsOf(std::string_view token);

// Moves the ends of `piece` inward by so many characters of `text`, whatever those are.
void TrimOffsets(std::string_view text, SpaceMargins margins, Subword& piece);

}  // namespace peertrain::trainer
