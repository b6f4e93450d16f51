// A document with all that its file says of it, in the file's own tokens.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "formats/tokenized_text.h"
#include "schema/doc.h"

namespace peertrain::trainer {

// The values of spaCy's attribute ENT_IOB.
enum class Iob : uint8_t { kMissing, kInside, kOutside, kBegin, kInvalid };

struct LabelledRange {
  TokenRange tokens;
  std::string label;
};

struct AnnotatedDoc {
  TokenizedText source;
  // The file had only text, so the tokens are the tokenizer's already.
  bool cut_by_tokenizer = false;

  // One per token.
  std::vector<Iob> iob;
  // In order, and apart.
  std::vector<LabelledRange> entities;

  // Each of these has one entry per token, "" where it is missing, or none at all.
  std::vector<std::string> tags;
  std::vector<std::string> pos;
  // Features as spaCy stores them, sorted; "_" for a word that has none.
  std::vector<std::string> morphs;

  // Each sentence's first token, from 0. Empty if sentences are not marked.
  std::vector<int32_t> sentence_starts;

  std::vector<std::pair<std::string, float>> categories;
  // Whether the categories that are not listed are 0, as opposed to unknown.
  bool lists_all_categories = false;

  // For predictions: the "id" and "meta" of a JSON record, as JSON members, each after a comma.
  std::string carried_members;
};

}  // namespace peertrain::trainer
