#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/annotated_doc.h"
#include "formats/flaws.h"
#include "text/tokenizer.h"

namespace peertrain::trainer {

struct ReadOptions {
  // Gives only each document's `source`, cut as a pipeline would cut it. Rejected records and
  // blank lines of plain text are documents too, so that an output can keep step with the input.
  bool text_only = false;
};

// Reads a user's documents one at a time, so that they need not fit in memory. docs/data.md lists
// the formats.
class DocReader {
 public:
  // `path` is a file, or a folder whose files are read in sorted order. `tokenizer` cuts what has
  // no tokens, and must outlive the reader and what it returns.
  static absl::StatusOr<std::unique_ptr<DocReader>> Open(const std::string& path,
                                                         Tokenizer& tokenizer,
                                                         const ReadOptions& options = {});
  virtual ~DocReader() = default;

  // Nothing after the last document. Empty documents are given too.
  virtual absl::StatusOr<std::optional<AnnotatedDoc>> Next() = 0;

  // Where the last document lies, as in "train.jsonl, line 12".
  virtual std::string Place() const = 0;

  // What was read so far but could not be used as it stands.
  const ReadFlaws& flaws() const { return flaws_; }
  // The same for people, with counts and first examples.
  virtual std::vector<std::string> Warnings() const { return flaws_.Describe(); }

  // The most memory that it has held besides a document, roughly.
  int64_t most_held_bytes() const { return most_held_bytes_; }

 protected:
  ReadFlaws flaws_;
  int64_t most_held_bytes_ = 0;
};

// `path` itself, or the files in that folder that may hold documents, sorted.
absl::StatusOr<std::vector<std::string>> ListDataFiles(const std::string& path);

}  // namespace peertrain::trainer
