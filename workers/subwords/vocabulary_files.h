// Vocabularies and merges, in JSON and in text. `file` begins the messages.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "subwords/json_field.h"
#include "subwords/tokenizer_spec.h"

namespace peertrain::trainer {

SubwordIds ReadJsonVocabulary(const JsonField& object);
// Each is "a b" or ["a", "b"].
std::vector<Merge> ReadJsonMerges(const JsonField& list, const SubwordIds& vocabulary);

// vocab.txt: a token's id is its line, counted from 0.
absl::StatusOr<SubwordIds> ReadTextVocabulary(std::string_view text, const std::string& file);
absl::StatusOr<std::vector<Merge>> ReadTextMerges(std::string_view text, const std::string& file,
                                                  const SubwordIds& vocabulary);

}  // namespace peertrain::trainer
