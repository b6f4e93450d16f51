// The tokens that a JSON record gives, with what it says of each.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "formats/json_records.h"
#include "formats/morphology.h"
#include "formats/text_spans.h"

namespace peertrain::trainer {

// All but `words` may be shorter; what they lack is missing.
struct GivenTokens {
  std::vector<std::string_view> words;
  // Whether a space follows.
  std::vector<bool> spaces;
  std::vector<std::string_view> tags;
  std::vector<std::string_view> pos;
  std::vector<std::string_view> morphs;
  std::vector<std::string_view> entity_tags;
  std::vector<int32_t> sentence_starts;

  // Copies the strings of the tokens from `first` on, so that they outlast their parser.
  void Keep(size_t first);

 private:
  std::deque<std::string> kept_;
};

// Adds a string, or an object as Prodigy, Doc.to_json and spaCy 2 write them. One with only
// offsets is looked up in `text`.
absl::Status AddGivenToken(JsonElement token, std::string_view text, const CharIndex& chars,
                           const ReadContext& context, GivenTokens& given);

// Gives `doc` the words as its tokens, and their annotation. Without `has_text`, they make its
// text. Where they do not spell the text, that is counted; the words win if they are annotated,
// and else the text, which the tokenizer then cuts. Returns false if the text was replaced.
absl::StatusOr<bool> SetTokens(const GivenTokens& given, bool has_text, const ReadContext& context,
                               MorphologySetter& morphology, AnnotatedDoc& doc);

// Also one that is written as 3.0.
std::optional<int64_t> AsInteger(JsonElement value);

}  // namespace peertrain::trainer
