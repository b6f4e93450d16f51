#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "peertrain/random.h"
#include "schema/doc.h"

namespace peertrain::trainer {

// Whether an embedded attribute tells which word it is, and not what kind of word.
constexpr bool NamesWord(std::string_view attr) {
  return attr == "ORTH" || attr == "LOWER" || attr == "NORM";
}

// Has one training batch take some rare words for unknown ones. A model that knows every word that
// it trains on has no cause to learn from shape and context, which is all that it has for new text.
// See Kiperwasser and Goldberg, "Simple and Accurate Dependency Parsing Using Bidirectional LSTM
// Feature Representations", for the odds.
class WordDropout {
 public:
  // A word that the corpus has n times is hidden with odds of this to n.
  static constexpr float kOdds = 0.5f;

  // Hides nothing.
  WordDropout() = default;
  // `counts` is by WordId. Words that it lacks are never hidden.
  WordDropout(std::span<const int64_t> counts, Random random) : counts_(counts), random_(random) {}

  // For a hidden word, the feature to hash in its place. It picks rows at random, as the feature of
  // an unknown word does.
  std::optional<uint64_t> StandIn(WordId word) const {
    if (word >= counts_.size()) return std::nullopt;
    const Random own = random_.Fork(word);
    if (own.Uniform(0) * (kOdds + static_cast<float>(counts_[word])) >= kOdds) return std::nullopt;
    return own.Bits(1);
  }

 private:
  std::span<const int64_t> counts_;
  Random random_{0};
};

}  // namespace peertrain::trainer
