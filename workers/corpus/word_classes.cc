#include "corpus/word_classes.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace peertrain::trainer {
namespace {

std::string_view EntryOrEmpty(const std::vector<std::string>& values, size_t i) {
  return values.empty() ? std::string_view() : values[i];
}

}  // namespace

std::string MorphLabel(std::string_view features, std::string_view pos) {
  if (pos.empty()) return std::string(features);
  std::vector<std::string> parts = {"POS=" + std::string(pos)};
  if (features != "_") {
    const absl::string_view all(features.data(), features.size());
    for (const absl::string_view feature : absl::StrSplit(all, '|', absl::SkipEmpty())) {
      if (!absl::StartsWith(feature, "POS=")) parts.emplace_back(feature);
    }
  }
  std::sort(parts.begin(), parts.end());
  return absl::StrJoin(parts, "|");
}

absl::StatusOr<std::vector<int16_t>> TokenClasses(const AnnotatedDoc& doc, WordTask task,
                                                  LabelIndex& labels) {
  const size_t size = doc.source.tokens.size();
  std::vector<int16_t> classes;
  if (task == kSentenceTask) {
    if (!doc.sentence_starts.empty()) classes.assign(size, kInSentence);
    for (const int32_t start : doc.sentence_starts) classes[start] = kStartsSentence;
    return classes;
  }
  for (size_t i = 0; i < size; ++i) {
    const std::string name =
        task == kTagTask ? std::string(EntryOrEmpty(doc.tags, i))
                         : MorphLabel(EntryOrEmpty(doc.morphs, i), EntryOrEmpty(doc.pos, i));
    if (name.empty()) continue;
    if (classes.empty()) classes.assign(size, kNoLabel);
    ASSIGN_OR_RETURN(classes[i], labels.Id(name));
  }
  return classes;
}

std::vector<int16_t> WordClasses(std::span<const int16_t> token_classes,
                                 std::span<const TokenRange> overlaps) {
  if (token_classes.empty() || overlaps.empty()) {
    return {token_classes.begin(), token_classes.end()};
  }
  std::vector<int16_t> classes;
  classes.reserve(overlaps.size());
  for (const TokenRange range : overlaps) {
    const std::span<const int16_t> given =
        token_classes.subspan(range.start, range.end - range.start);
    const bool agreed =
        !given.empty() && std::count(given.begin(), given.end(), given[0]) == std::ssize(given);
    classes.push_back(agreed ? given[0] : kNoLabel);
  }
  return classes;
}

}  // namespace peertrain::trainer
