// The 64-bit ids by which spaCy refers to strings.
#pragma once

#include <cstdint>
#include <string_view>

namespace peertrain::trainer {

// MurmurHash64A.
uint64_t Hash64(std::string_view bytes, uint64_t seed);

// A small number for one of spaCy's symbols, such as "ORG"; otherwise the hash with seed 1.
uint64_t StringId(std::string_view text);

}  // namespace peertrain::trainer
