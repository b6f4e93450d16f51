#pragma once

#include <memory>

#include "subwords/piece_model.h"
#include "subwords/tokenizer_spec.h"

namespace peertrain::trainer {

// BERT's: words end at white space and punctuation, and take the longest known piece in turn.
std::unique_ptr<PieceModel> MakeWordPiece(const TokenizerSpec& spec);

}  // namespace peertrain::trainer
