#pragma once

#include "subwords/json_field.h"
#include "subwords/tokenizer_spec.h"

namespace peertrain::trainer {

// All of tokenizer.json but its added tokens, truncation and padding. Errors go to `file`.
TokenizerSpec ReadTokenizerJson(const JsonField& file);

}  // namespace peertrain::trainer
