#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "formats/annotated_doc.h"

namespace peertrain::trainer {

// Nothing appears at the path, and an old file there stays, until Finish succeeds.
class DocWriter {
 public:
  // `path` ends in .jsonl or .spacy.
  static absl::StatusOr<std::unique_ptr<DocWriter>> Open(const std::string& path);
  virtual ~DocWriter() = default;

  virtual absl::Status Add(const AnnotatedDoc& doc) = 0;
  virtual absl::Status Finish() = 0;
};

// Refuses an --output that would replace `input`, or become a part of that folder's documents.
absl::Status CheckSparesInput(const std::string& input, const std::string& output);

}  // namespace peertrain::trainer
