#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/annotated_doc.h"
#include "text/tokenizer.h"

namespace peertrain::trainer {

// Reads a user's documents one at a time, so that they need not fit in memory.
class DocReader {
 public:
  // `path` is a file, or a folder whose files are read in sorted order. `tokenizer` cuts what has
  // no tokens, and must outlive the reader and what it returns.
  static absl::StatusOr<std::unique_ptr<DocReader>> Open(const std::string& path,
                                                         Tokenizer& tokenizer);
  virtual ~DocReader() = default;

  // Nothing after the last document. Empty documents are given too.
  virtual absl::StatusOr<std::optional<AnnotatedDoc>> Next() = 0;

  // Where the last document lies, as in "train.jsonl, line 12".
  virtual std::string Place() const = 0;

  // For people: what was read so far but could not be used, with counts and first examples.
  virtual std::vector<std::string> Warnings() const = 0;
};

}  // namespace peertrain::trainer
