// A document with its annotation, in the tokens of its file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "corpus/corpus.h"
#include "corpus/docbin.h"
#include "corpus/tokenized_text.h"

namespace peertrain::trainer {

struct GoldEntity {
  TokenRange tokens;
  // The DocBin owns it.
  const std::string* label = nullptr;
};

struct GoldDoc {
  TokenizedText source;
  // One per token.
  std::vector<Iob> iob;
  // In order.
  std::vector<GoldEntity> entities;
};

absl::StatusOr<GoldDoc> ReadGoldDoc(const DocBin& file, size_t doc);

// From the dependency tree if there is one, and else from the marked starts. None if the document
// has neither. The document must not be empty.
absl::StatusOr<std::vector<TokenRange>> ReadSentences(const DocBin& file, size_t doc);

// A part as a document of its own. Tokens of entities that reach outside lose their tags.
GoldDoc Slice(const GoldDoc& doc, TokenRange part);

}  // namespace peertrain::trainer
