#include "corpus/scores.h"

#include <cmath>
#include <nlohmann/json.hpp>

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

MatchCounts Total(std::span<const MatchCounts> counts) {
  MatchCounts total;
  for (const MatchCounts& part : counts) total += part;
  return total;
}

double Scores::ValueOf(const std::string& name) const {
  for (const auto& [other, value] : values) {
    if (other == name && !std::isnan(value)) return value;
  }
  return 0;
}

std::string Scores::ToJson() const {
  nlohmann::ordered_json json = nlohmann::ordered_json::object();
  for (const auto& [name, value] : values) json[name] = value;
  if (!cats_score_desc.empty()) json["cats_score_desc"] = cats_score_desc;
  for (const LabelTable& table : tables) {
    json[table.key] = nullptr;
    for (size_t i = 0; i < table.labels.size(); ++i) {
      const MatchCounts& counts = table.counts[i];
      json[table.key][table.labels[i]] = {
          {"p", counts.precision()}, {"r", counts.recall()}, {"f", counts.f_score()}};
    }
  }
  for (const auto& [label, area] : areas) json["cats_auc_per_type"][label] = area;
  return json.dump();
}

}  // namespace peertrain::trainer
