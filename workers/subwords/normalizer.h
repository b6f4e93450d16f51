#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "subwords/tokenizer_spec.h"

namespace peertrain::trainer {

struct NormalizedText {
  struct Origin {
    int32_t begin = 0;
    int32_t end = 0;
  };

  std::string text;
  // For each byte, the bytes of the character that it came from.
  std::vector<Origin> origins;
};

// BertNormalizer. Takes valid UTF-8.
NormalizedText Normalize(std::string_view text, const NormalizerOptions& options);

}  // namespace peertrain::trainer
