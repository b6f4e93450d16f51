// Parts of speech and morphological features, as spaCy stores them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "formats/format_reader.h"
#include "text/string_map.h"

namespace peertrain::trainer {

inline constexpr std::string_view kNoFeatures = "_";

// All that spaCy takes for a POS.
inline constexpr std::string_view kUniversalPos[] = {
    "ADJ",  "ADP",  "ADV",   "AUX",   "CCONJ", "CONJ", "DET",  "INTJ", "NOUN", "NUM",
    "PART", "PRON", "PROPN", "PUNCT", "SCONJ", "SYM",  "VERB", "X",    "EOL",  "SPACE"};

// "A=x,y|B=z" for "B=z|A=y|A=x", and kNoFeatures for none. Nothing if they are malformed.
std::optional<std::string> SortFeatures(std::string_view features);

// Sets tokens' POS and features, and counts those that spaCy would refuse.
class MorphologySetter {
 public:
  explicit MorphologySetter(const ReadContext& context) : context_(context) {}

  // "" is missing.
  void SetPos(AnnotatedDoc& doc, size_t token, std::string_view pos) const;
  void SetFeatures(AnnotatedDoc& doc, size_t token, std::string_view features);

 private:
  const ReadContext& context_;
  StringMap<std::string> sorted_;
};

}  // namespace peertrain::trainer
