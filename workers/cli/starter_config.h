#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace peertrain::trainer {

inline constexpr const char* kStarterComponents[] = {"ner",    "tagger",  "morphologizer",
                                                     "senter", "textcat", "textcat_multilabel"};

struct StarterChoices {
  std::string lang = "en";
  // Of kStarterComponents, in the pipeline's order.
  std::vector<std::string> components;
  bool for_accuracy = false;
  // As for Vectors::Load, or empty.
  std::string vectors;
};

// A config that peertrain and spaCy both train from. Its models have the sizes that spaCy's
// quickstart gives them.
absl::StatusOr<std::string> StarterConfig(const StarterChoices& choices);

}  // namespace peertrain::trainer
