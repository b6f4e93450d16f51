#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "schema/subword.h"

namespace peertrain::trainer {

// Cuts normalized text into words, and those into pieces. Thread-safe.
class PieceModel {
 public:
  virtual ~PieceModel() = default;

  // Appends pieces of at least one byte of `text`. They may begin and end within a character.
  virtual void Split(std::string_view text, std::vector<Subword>& pieces) const = 0;
  virtual int64_t bytes() const = 0;
};

// About the memory of a flat hash map, without what its entries point to.
template <typename Map>
int64_t TableBytes(const Map& map) {
  return map.capacity() * (sizeof(typename Map::value_type) + 1);
}

}  // namespace peertrain::trainer
