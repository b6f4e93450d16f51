#include "text/string_id.h"

#include <cstring>

#include "text/spacy_tables.h"

namespace peertrain::trainer {

uint64_t Hash64(std::string_view bytes, uint64_t seed) {
  constexpr uint64_t kFactor = 0xC6A4A7935BD1E995;
  const auto fold = [](uint64_t x) { return x ^ (x >> 47); };

  uint64_t hash = seed ^ (bytes.size() * kFactor);
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    uint64_t block = 0;
    std::memcpy(&block, bytes.data(), 8);
    hash = (hash ^ (fold(block * kFactor) * kFactor)) * kFactor;
  }
  if (!bytes.empty()) {
    uint64_t tail = 0;
    std::memcpy(&tail, bytes.data(), bytes.size());
    hash = (hash ^ tail) * kFactor;
  }
  return fold(fold(hash) * kFactor);
}

uint64_t StringId(std::string_view text) {
  const std::optional<uint64_t> symbol = FindSymbol(text);
  return symbol ? *symbol : Hash64(text, 1);
}

}  // namespace peertrain::trainer
