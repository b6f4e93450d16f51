#include "config/score_weights.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "config/wording.h"

namespace peertrain::trainer {
namespace {

// All that can be weighted, with spaCy's default weights.
ScoreWeights DefaultWeights(HeadKind kind) {
  switch (kind) {
    case HeadKind::kNer:
      return {{"ents_f", 1}, {"ents_p", 0}, {"ents_r", 0}};
    case HeadKind::kTagger:
      return {{"tag_acc", 1}};
    case HeadKind::kMorphologizer:
      return {{"pos_acc", 0.5},
              {"morph_acc", 0.5},
              {"morph_micro_f", 0},
              {"morph_micro_p", 0},
              {"morph_micro_r", 0}};
    case HeadKind::kSenter:
      return {{"sents_f", 1}, {"sents_p", 0}, {"sents_r", 0}};
    default:
      return {{"cats_score", 1},   {"cats_micro_p", 0}, {"cats_micro_r", 0}, {"cats_micro_f", 0},
              {"cats_macro_p", 0}, {"cats_macro_r", 0}, {"cats_macro_f", 0}, {"cats_macro_auc", 0}};
  }
}

bool IsScoreOfOtherComponent(const std::string& key) {
  constexpr const char* kFamilies[] = {"ents_",  "tag_",   "pos_", "morph_", "sents_", "cats_",
                                       "spans_", "lemma_", "dep_", "nel_",   "token_"};
  return std::any_of(std::begin(kFamilies), std::end(kFamilies),
                     [&](const char* family) { return key.starts_with(family); });
}

}  // namespace

ScoreWeights ReadScoreWeights(Section& training, const ModelSpec& spec) {
  ScoreWeights weights;
  for (const HeadSpec& head : spec.heads) weights.merge(DefaultWeights(head.kind));
  std::vector<std::string> names;
  for (const auto& [name, weight] : weights) names.push_back(name);

  Section section = training.Open("score_weights");
  for (const std::string& key : section.Keys()) {
    section.Ignore(key);
    const double weight = section.IsSet(key) ? section.Number(key, kNotNegative) : 0;
    const bool same_family = std::any_of(names.begin(), names.end(), [&](const std::string& name) {
      return name.starts_with(key.substr(0, key.find('_') + 1));
    });
    if (weights.contains(key)) {
      weights[key] = weight;
    } else if (weight > 0 && IsScoreOfOtherComponent(key) && !same_family) {
      section.Warn(key, "has no effect: only the components that are trained are scored");
    } else if (weight > 0) {
      section.Fail(key, absl::StrCat("is no score that can be weighted: ", Suggest(key, names)));
    }
  }

  std::erase_if(weights, [](const auto& entry) { return entry.second == 0; });
  double sum = 0;
  for (const auto& [name, weight] : weights) sum += weight;
  for (auto& [name, weight] : weights) weight /= sum;
  if (weights.empty()) {
    training.Fail("score_weights", absl::StrCat("are all zero, so no model would be best: give a "
                                                "weight to a score, and ",
                                                Suggest("", names)));
  }
  return weights;
}

}  // namespace peertrain::trainer
