// The input of `peertrain predict`.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "formats/tokenized_text.h"
#include "text/tokenizer.h"

namespace peertrain::trainer {

// Reads documents one at a time, so that the input need not fit in memory.
class TextReader {
 public:
  // `path` is a .spacy file or a folder of them, JSON lines with a "text" each, or else plain
  // text with a document per line. `tokenizer` must outlive the reader and what it returns.
  static absl::StatusOr<std::unique_ptr<TextReader>> Open(const std::string& path,
                                                          Tokenizer& tokenizer);
  virtual ~TextReader() = default;

  // Nothing after the last document.
  virtual absl::StatusOr<std::optional<TokenizedText>> Next() = 0;
};

}  // namespace peertrain::trainer
