#pragma once

#include <cstdint>

namespace peertrain::trainer {

// A word piece of a text.
struct Subword {
  // A row of the transformer's word embeddings.
  int32_t id = 0;
  // The bytes [begin, end) of the text that it stands for: whole characters. Empty for the special
  // pieces around the text.
  int32_t begin = 0;
  int32_t end = 0;

  bool operator==(const Subword&) const = default;
};

}  // namespace peertrain::trainer
