// Synthetic docs for benchmarks and checks. Their tags follow from a feature, so a model soon
// learns them.
#pragma once

#include <cmath>
#include <vector>

#include "checks/classes.h"
#include "peertrain/random.h"
#include "schema/doc.h"
#include "support/ner_sizes.h"

namespace peertrain::trainer::synthetic {

inline constexpr int kVocabulary = 20000;
inline constexpr int kLabels = 2;

// The sizes in spaCy's quickstart config.
inline NerSizes ReferenceSpec() { return {.attrs = {"ORTH", "SHAPE"}, .rows = {5000, 2500}}; }

inline std::vector<Tag> Classes() { return ClassesOf(kLabels); }

inline WordTable Words(int attrs = 2) {
  WordTable words{.attrs = attrs, .is_space = std::vector<uint8_t>(kVocabulary)};
  for (uint64_t word = 0; word < kVocabulary; ++word) {
    words.features.insert(words.features.end(), {word, word % 40});
    words.features.resize((word + 1) * attrs, Random(0).Bits(word));
  }
  return words;
}

// Zipfian words. About one in sixteen begins an entity, which is what makes walks cost time.
inline Doc MakeDoc(int size, Random random) {
  Doc doc;
  for (int i = 0; i < size; ++i) {
    const auto word = static_cast<WordId>(std::pow(kVocabulary, random.Uniform(i))) - 1;
    Tag tag{Move::kOut};
    if (i > 0 && doc.gold.back().move == Move::kBegin) {
      tag = {Move::kLast, doc.gold.back().label};
    } else if (word % 10 == 9 && i + 1 < size) {
      tag = {Move::kBegin, static_cast<int16_t>(word / 10 % kLabels)};
    }
    doc.words.push_back(word);
    doc.gold.push_back(tag);
  }
  return doc;
}

}  // namespace peertrain::trainer::synthetic
