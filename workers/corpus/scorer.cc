#include "corpus/scorer.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/check.h"
#include "corpus/alignment.h"

namespace peertrain::trainer {
namespace {

double Ratio(double part, double whole) { return whole == 0 ? 0 : part / whole; }

}  // namespace

double MatchCounts::precision() const { return Ratio(tp, tp + fp); }
double MatchCounts::recall() const { return Ratio(tp, tp + fn); }
double MatchCounts::f_score() const { return Ratio(2 * tp, 2 * tp + fp + fn); }

MatchCounts& MatchCounts::operator+=(const MatchCounts& other) {
  tp += other.tp;
  fp += other.fp;
  fn += other.fn;
  return *this;
}

void ScoreDoc(const Reference& reference, std::span<const Entity> predicted,
              std::span<MatchCounts> by_label) {
  if (!reference.annotated) return;
  const auto counts = [&](const Entity& entity) -> MatchCounts& {
    PEERTRAIN_CHECK(entity.label >= 0 && entity.label < by_label.size());
    return by_label[entity.label];
  };
  const std::vector<Entity>& gold = reference.entities;
  std::vector<bool> found(gold.size());
  for (Entity entity : predicted) {
    if (!reference.overlaps.empty()) {
      const TokenRange range = Project(reference.overlaps, entity.start, entity.end);
      if (range.start == range.end) continue;
      entity = {range.start, range.end, entity.label};
    }
    const auto missing =
        std::lower_bound(reference.missing.begin(), reference.missing.end(), entity.start);
    if (missing != reference.missing.end() && *missing < entity.end) continue;

    const size_t i = std::partition_point(gold.begin(), gold.end(),
                                          [&](const Entity& e) { return e.start < entity.start; }) -
                     gold.begin();
    if (i < gold.size() && gold[i] == entity && !found[i]) {
      found[i] = true;
      ++counts(entity).tp;
    } else {
      ++counts(entity).fp;
    }
  }
  for (size_t i = 0; i < gold.size(); ++i) counts(gold[i]).fn += found[i] ? 0 : 1;
}

MatchCounts Total(std::span<const MatchCounts> by_label) {
  MatchCounts total;
  for (const MatchCounts& counts : by_label) total += counts;
  return total;
}

std::string ScoresToJson(std::span<const MatchCounts> by_label,
                         std::span<const std::string> labels) {
  using Json = nlohmann::ordered_json;
  PEERTRAIN_CHECK(by_label.size() <= labels.size());
  Json per_type;
  for (size_t i = 0; i < by_label.size(); ++i) {
    const MatchCounts& counts = by_label[i];
    if (counts == MatchCounts{}) continue;
    per_type[labels[i]] = {
        {"p", counts.precision()}, {"r", counts.recall()}, {"f", counts.f_score()}};
  }
  const MatchCounts total = Total(by_label);
  const auto score = [&](double value) { return per_type.is_null() ? Json() : Json(value); };
  return Json{{"ents_p", score(total.precision())},
              {"ents_r", score(total.recall())},
              {"ents_f", score(total.f_score())},
              {"ents_per_type", per_type}}
      .dump();
}

}  // namespace peertrain::trainer
