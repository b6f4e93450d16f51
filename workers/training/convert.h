// `peertrain convert`.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace peertrain::trainer {

struct ConvertOptions {
  std::string input;
  std::string output;
  // For texts that have no tokens: a pipeline's folder, or a language. Both may be empty.
  std::string tokenizer;
  std::string lang;
};

// Writes the input's documents with their annotation, and says what they hold.
absl::Status Convert(const ConvertOptions& options);

}  // namespace peertrain::trainer
