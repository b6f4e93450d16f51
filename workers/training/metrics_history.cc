#include "training/metrics_history.h"

#include <limits>
#include <nlohmann/json.hpp>

#include "absl/strings/str_split.h"

namespace peertrain::trainer {
namespace {

using JsonLine = nlohmann::ordered_json;

double NumberAt(const JsonLine& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_number() ? found->get<double>()
                                                     : std::numeric_limits<double>::quiet_NaN();
}

std::vector<LabelScores> LabelScoresOf(const JsonLine& line, const char* key) {
  std::vector<LabelScores> by_label;
  const auto per_type = line.find(key);
  if (per_type == line.end() || !per_type->is_object()) return by_label;
  for (const auto& [label, scores] : per_type->items()) {
    by_label.push_back(
        {label, {NumberAt(scores, "p"), NumberAt(scores, "r"), NumberAt(scores, "f")}});
  }
  return by_label;
}

std::vector<std::pair<std::string, double>> OtherScoresOf(const JsonLine& line) {
  std::vector<std::pair<std::string, double>> scores;
  for (const auto& item : line.items()) {
    for (const char* family : {"tag_", "pos_", "morph_", "sents_", "cats_"}) {
      if (item.key().starts_with(family) && item.value().is_number()) {
        scores.emplace_back(item.key(), item.value().get<double>());
      }
    }
  }
  return scores;
}

}  // namespace

void AppendMetricsRows(const std::string& lines, std::vector<MetricsRow>& history) {
  for (const absl::string_view text : absl::StrSplit(lines, '\n')) {
    const JsonLine line =
        JsonLine::parse(text.begin(), text.end(), nullptr, /*allow_exceptions=*/false);
    if (!line.contains("batches") || !line["batches"].is_number_integer()) continue;
    const double words = NumberAt(line, "words");
    const double loss = NumberAt(line, "loss");
    const double new_words = words - (history.empty() ? 0 : history.back().words);
    history.push_back(
        {.batches = line["batches"].get<int64_t>(),
         .seconds = NumberAt(line, "seconds"),
         .words = words,
         .loss = loss,
         .loss_per_1000_words = 1000 * loss / new_words,
         .words_per_second = NumberAt(line, "words_per_second"),
         .score = NumberAt(line, "score"),
         .best = line.contains("best") && line["best"] == true,
         .total = {NumberAt(line, "ents_p"), NumberAt(line, "ents_r"), NumberAt(line, "ents_f")},
         .by_label = LabelScoresOf(line, "ents_per_type"),
         .other_scores = OtherScoresOf(line),
         .by_category = LabelScoresOf(line, "cats_f_per_type"),
         .has_recognizer = line.contains("ents_per_type")});
  }
}

}  // namespace peertrain::trainer
