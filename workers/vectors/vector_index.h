// A catalog in the form in which it is cached and mapped.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "vectors/catalog.h"
#include "vectors/npy.h"

namespace peertrain::trainer {

// What an index was made from, so that a change shows.
struct IndexOrigin {
  std::string source;
  // The FileStamp of the converted table. Empty if the source's own table serves.
  std::string table_stamp;
};

// `table` is plain.
std::string SerializeIndex(const VectorCatalog& catalog, const NpyTable& table,
                           const IndexOrigin& origin);

// Points into the bytes that it was parsed from.
struct VectorIndex {
  struct Header {
    int64_t rows = 0;
    int64_t width = 0;
    int64_t keys = 0;
    uint64_t digest = 0;
  };
  struct Slot {
    uint64_t key = 0;
    int64_t row = -1;
  };

  // Nothing if they are damaged. `bytes` are aligned to 8.
  static std::optional<VectorIndex> Parse(std::string_view bytes);

  int64_t Find(uint64_t key) const;
  std::vector<std::string_view> Words() const;

  Header header;
  IndexOrigin origin;
  std::string format;
  std::string attr;
  std::vector<std::string> warnings;
  // spaCy's file.
  std::string_view key2row;
  // A hash table with linear probing, never full. Its size is a power of two.
  std::span<const Slot> slots;
  std::string_view packed_words;
};

}  // namespace peertrain::trainer
