// The content of a pipeline's `tokenizer` file.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace peertrain::trainer {

struct ExceptionToken {
  std::string text;
  // Empty for the default.
  std::string norm;
};

struct TokenizerRules {
  // Python regular expressions.
  std::optional<std::string> prefix_search;
  std::optional<std::string> suffix_search;
  std::optional<std::string> infix_finditer;
  std::optional<std::string> token_match;
  std::optional<std::string> url_match;
  // Texts with tokens of their own, which spell them exactly.
  std::map<std::string, std::vector<ExceptionToken>> exceptions;
  // Whether the last pass leaves out exceptions that have no affix, infix or space.
  bool faster_heuristics = true;
};

absl::StatusOr<TokenizerRules> ParseRules(std::string_view bytes);
std::string SerializeRules(const TokenizerRules& rules);

// For machines without spaCy: punctuation, URLs and, for "en", contractions and abbreviations.
TokenizerRules BuiltInRules(const std::string& lang);

}  // namespace peertrain::trainer
