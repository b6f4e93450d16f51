// The input of `peertrain predict`.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "text/tokenizer.h"

namespace peertrain::trainer {

// Lexicon::Intern(text, tokens) gives the words of its Doc. An empty text has no tokens.
struct TokenizedText {
  std::string text;
  std::vector<Token> tokens;
};

// Reads documents one at a time, so that the input need not fit in memory.
class TextReader {
 public:
  // By its name, `path` is a .spacy file or a folder of them, JSON lines with a "text" each
  // (.jsonl, .ndjson), or else plain text with a document per line. `tokenizer` must outlive
  // the reader and what it returns.
  static absl::StatusOr<std::unique_ptr<TextReader>> Open(const std::string& path,
                                                          Tokenizer& tokenizer);
  virtual ~TextReader() = default;

  // Nothing after the last document.
  virtual absl::StatusOr<std::optional<TokenizedText>> Next() = 0;
};

}  // namespace peertrain::trainer
