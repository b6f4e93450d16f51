#pragma once

#include <cstdint>
#include <vector>

#include "schema/doc.h"

namespace peertrain::trainer {

// A document's annotation in the file's own tokens, which is what predictions are scored against.
struct Reference {
  // False if no token has an entity tag.
  bool annotated = false;
  std::vector<Entity> entities;
  // The tokens without a tag, in order.
  std::vector<int32_t> missing;
  // As Doc::classes, by token.
  ByWordTask<std::vector<int16_t>> classes;
  // For each of the Doc's words, the tokens that it overlaps. Empty if both are cut alike.
  std::vector<TokenRange> overlaps;

  bool operator==(const Reference&) const = default;
};

}  // namespace peertrain::trainer
