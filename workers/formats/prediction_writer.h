// The output of `peertrain predict`.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/tokenized_text.h"
#include "schema/doc.h"

namespace peertrain::trainer {

// Nothing appears at the path, and an old file there stays, until Finish succeeds.
class PredictionWriter {
 public:
  // `path` ends in .jsonl or .spacy. Entities index `labels`.
  static absl::StatusOr<std::unique_ptr<PredictionWriter>> Open(const std::string& path,
                                                                std::vector<std::string> labels);
  virtual ~PredictionWriter() = default;

  // Call it for every document in order, empty ones too. `entities` are in order.
  virtual absl::Status Add(const TokenizedText& doc, std::span<const Entity> entities) = 0;
  virtual absl::Status Finish() = 0;
};

}  // namespace peertrain::trainer
