#pragma once

#include <string>
#include <vector>

#include "text/tokenizer.h"

namespace peertrain::trainer {

// Lexicon::Intern(text, tokens) gives the words of its Doc. An empty text has no tokens.
struct TokenizedText {
  std::string text;
  std::vector<TextToken> tokens;
  // The source gave only words, so the text has a space after each and is not tokenized anew.
  bool unknown_spaces = false;
};

}  // namespace peertrain::trainer
