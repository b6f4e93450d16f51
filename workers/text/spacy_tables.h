// The tables in data/, which are constants of spaCy's format and are built into the program.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace peertrain::trainer {

std::optional<uint64_t> FindSymbol(std::string_view text);

// The norm that all languages give to some quotes, dashes and currency signs.
std::optional<std::string_view> FindBaseNorm(std::string_view text);

}  // namespace peertrain::trainer
