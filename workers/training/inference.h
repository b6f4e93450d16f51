// `peertrain evaluate`, and the options that it shares with `predict`.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace peertrain::trainer {

struct InferenceOptions {
  // A pipeline directory.
  std::string model;
  std::string input;
  // Optional for Evaluate.
  std::string output;
  int threads = 1;
};

// Prints the scores on a corpus, and writes them as JSON.
absl::Status Evaluate(const InferenceOptions& options);

}  // namespace peertrain::trainer
