#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace peertrain::trainer {

// Stands for `flags` followed by the branches, joined with "|".
struct PcrePattern {
  std::string flags;
  std::vector<std::string> branches;
};

// Rewrites the few things that Python's `re` and PCRE2 spell or mean differently.
PcrePattern TranslatePattern(std::string_view python);

}  // namespace peertrain::trainer
