#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "formats/tokenized_text.h"
#include "schema/doc.h"
#include "text/string_map.h"

namespace peertrain::trainer {

// Collects documents with their entities, in memory, for a .spacy file.
class DocBinBuilder {
 public:
  explicit DocBinBuilder(std::vector<std::string> labels) : labels_(std::move(labels)) {}

  // Tokens outside `entities` are marked as outside. Fails when the file would grow too large.
  absl::Status Add(const TokenizedText& doc, std::span<const Entity> entities);

  std::string Serialize() const;

 private:
  struct Row {
    uint64_t orth;
    uint64_t ent_iob;
    uint64_t ent_type;
  };

  uint64_t AddString(std::string_view text);

  std::vector<std::string> labels_;
  std::vector<Row> rows_;
  std::vector<uint8_t> spaces_;
  std::vector<int32_t> lengths_;
  std::vector<bool> unknown_spaces_;
  StringMap<uint64_t> string_ids_;
};

}  // namespace peertrain::trainer
