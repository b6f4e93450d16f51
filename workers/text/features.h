// The word attributes that MultiHashEmbed can embed.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace peertrain::trainer {

struct Word {
  // Valid UTF-8, not empty.
  std::string_view text;
  // From a tokenizer exception or the pipeline's table; null if the default applies.
  const std::string* norm = nullptr;
  bool space_follows = false;
};

// Gives what spaCy's Doc.to_array gives.
using Feature = uint64_t (*)(const Word&);

// By its attribute's name in upper case.
absl::StatusOr<Feature> FindFeature(const std::string& attr);

}  // namespace peertrain::trainer
