// A tiny transformer under small heads, for the synthetic docs.
#pragma once

#include <string>
#include <vector>

#include "support/synthetic_pipelines.h"

namespace peertrain::trainer::synthetic {

// With the attributes of TransformerPipeline. A word is spelled as its number, and no space follows
// every third.
inline WordTable SpelledWords() {
  static const std::vector<std::string> kSpellings = [] {
    std::vector<std::string> spellings(kVocabulary);
    for (size_t word = 0; word < spellings.size(); ++word) spellings[word] = std::to_string(word);
    return spellings;
  }();
  WordTable words{.attrs = 1, .is_space = std::vector<uint8_t>(kVocabulary)};
  for (uint64_t word = 0; word < kVocabulary; ++word) words.features.push_back(word % 3 != 0);
  words.spelling = [](WordId word) -> std::string_view { return kSpellings[word]; };
  return words;
}

// A piece for every two digits, so that some pieces lie in two words.
inline void SplitDigits(std::string_view text, std::vector<Subword>& pieces) {
  pieces = {{.id = 11}};
  for (int32_t at = 0; at < std::ssize(text); ++at) {
    if (text[at] == ' ') continue;
    const int32_t begin = at;
    if (at + 1 < std::ssize(text) && text[at + 1] != ' ') ++at;
    pieces.push_back({text[at] - '0', begin, at + 1});
  }
  pieces.push_back({.id = 12});
}

inline ModelSpec TransformerPipeline(TransformerShape::Kind kind = TransformerShape::Kind::kBert) {
  const TransformerSpec transformer{
      .window = 6,
      .stride = 4,
      .shape = {.kind = kind,
                .vocabulary = 13,
                .positions = 16,
                .token_types = kind == TransformerShape::Kind::kDistilBert ? 0 : 2,
                .padding_id = 1,
                .width = 8,
                .heads = 2,
                .inner_width = 11,
                .depth = 3,
                .epsilon = 1e-5f,
                .hidden_dropout = 0.2f,
                .attention_dropout = 0.2f},
      .most_pieces = 11,
      .split = SplitDigits};
  return {.encoders = {{.width = 8, .depth = 0, .transformer = transformer}},
          .heads = {{.kind = HeadKind::kTagger, .labels = kClasses, .grad_factor = 0.5f},
                    {.labels = kLabels,
                     .ner = {.hidden_width = 7, .use_upper = false, .classes = Classes()}},
                    Categorizer(TextcatSpec::Kind::kMean, true)}};
}

}  // namespace peertrain::trainer::synthetic
