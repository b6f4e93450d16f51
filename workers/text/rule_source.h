// Where the tokenizer's rules come from.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace peertrain::trainer {

struct ChosenRules {
  // A pipeline's `tokenizer` file, for Tokenizer::Create and for saving.
  std::string bytes;
  // For people, such as "spaCy 3.8.11's rules for en, from /usr/bin/python3".
  std::string description;
};

// Refuses a language whose spaCy tokenizer or norms are not the rule-based ones.
absl::Status CheckLanguage(const std::string& lang);

// The rules of `pipeline_dir` unless that is empty; else those for `lang` of the spaCy that
// $PEERTRAIN_PYTHON or python3 has; else the built-in ones. Python's answer is cached under
// $XDG_CACHE_HOME/peertrain, and processes that start together run it once between them.
absl::StatusOr<ChosenRules> ChooseRules(const std::string& pipeline_dir, const std::string& lang);

}  // namespace peertrain::trainer
