#include "formats/morphology.h"

#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "formats/fields.h"
#include "io/files.h"

namespace peertrain::trainer {

std::optional<std::string> SortFeatures(std::string_view features) {
  std::map<std::string, std::set<std::string>> values;
  Fields pairs, parts;
  SplitAt(features, '|', pairs);
  for (const std::string_view pair : pairs) {
    if (pair.empty() || pair == kNoFeatures) continue;
    SplitAt(pair, '=', parts);
    if (parts.size() != 2 || parts[0].empty()) return std::nullopt;
    std::set<std::string>& known = values[std::string(parts[0])];
    SplitAt(parts[1], ',', parts);
    for (const std::string_view value : parts) known.emplace(value);
  }
  if (values.empty()) return std::string(kNoFeatures);
  // spaCy sorts the whole pairs, so "A2=x" comes before "A=x".
  std::set<std::string> sorted;
  for (const auto& [name, known] : values) {
    sorted.insert(absl::StrCat(name, "=", absl::StrJoin(known, ",")));
  }
  return absl::StrJoin(sorted, "|");
}

void MorphologySetter::SetPos(AnnotatedDoc& doc, size_t token, std::string_view pos) const {
  if (pos.empty()) return;
  const auto is_it = [&](std::string_view known) { return known[0] == pos[0] && known == pos; };
  if (std::ranges::any_of(kUniversalPos, is_it)) {
    SetValue(doc.pos, token, pos);
  } else {
    context_.Note(&ReadFlaws::unknown_pos, Quoted(pos));
  }
}

void MorphologySetter::SetFeatures(AnnotatedDoc& doc, size_t token, std::string_view features) {
  constexpr size_t kRemembered = 1 << 14;
  if (features.empty() || features == kNoFeatures) return SetValue(doc.morphs, token, features);
  const std::string* sorted = Find(sorted_, features);
  if (sorted == nullptr) {
    if (sorted_.size() == kRemembered) sorted_.clear();
    sorted = &(sorted_[std::string(features)] = SortFeatures(features).value_or(""));
  }
  if (sorted->empty()) context_.Note(&ReadFlaws::malformed_features, Quoted(features));
  SetValue(doc.morphs, token, *sorted);
}

}  // namespace peertrain::trainer
