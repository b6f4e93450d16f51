#include "inspection/label_tables.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "io/files.h"
#include "training/console.h"

namespace peertrain::trainer {
namespace {

// Below this, spaCy's `debug data` too calls an entity label's examples too few.
constexpr int64_t kFewExamples = 50;

struct LabelCount {
  int64_t train = 0;
  int64_t dev = 0;
};
using LabelCounts = std::map<std::string, LabelCount>;

LabelCounts CountLabels(const std::vector<std::string>& names, const std::vector<int64_t>& train,
                        const std::vector<int64_t>& dev) {
  LabelCounts counts;
  for (size_t label = 0; label < train.size(); ++label) counts[names[label]].train = train[label];
  for (size_t label = 0; label < dev.size(); ++label) counts[names[label]].dev = dev[label];
  return counts;
}

// A morphologizer's labels are hundreds of combinations, such as "Number=Sing|POS=NOUN".
LabelCounts ByFeature(const LabelCounts& combinations) {
  LabelCounts counts;
  for (const auto& [label, count] : combinations) {
    const std::vector<std::string> features = absl::StrSplit(label, '|', absl::SkipEmpty());
    for (const std::string& feature : features) {
      counts[feature].train += count.train;
      counts[feature].dev += count.dev;
    }
  }
  return counts;
}

const char* Remark(const LabelCount& count) {
  if (count.train == 0) return "  (not in train)";
  if (count.dev == 0) return "  (not in dev)";
  return count.train < kFewExamples ? "  (few)" : "";
}

void WarnOfLookalikes(const LabelCounts& counts) {
  std::map<std::string, std::string> by_plain_form;
  for (const auto& [label, count] : counts) {
    const auto [other, is_new] =
        by_plain_form.emplace(absl::AsciiStrToLower(absl::StripAsciiWhitespace(label)), label);
    if (is_new) continue;
    PrintWarning(absl::StrCat("the labels ", Quoted(other->second), " and ", Quoted(label),
                              " differ only in case or spaces, but are learned as two"));
  }
}

void PrintLabelTable(const char* title, const LabelCounts& counts) {
  std::vector<std::pair<std::string, LabelCount>> rows(counts.begin(), counts.end());
  std::stable_sort(rows.begin(), rows.end(),
                   [](const auto& a, const auto& b) { return a.second.train > b.second.train; });
  PrintLine(absl::StrFormat("\n%11s %11s  %s", "train", "dev", title));
  for (const auto& [label, count] : rows) {
    PrintLine(absl::StrFormat("%11s %11s  %s%s", FormatCount(count.train), FormatCount(count.dev),
                              label, Remark(count)));
  }
  WarnOfLookalikes(counts);
}

}  // namespace

void PrintLabelTables(const Labels& labels, const CorpusOptions& wanted, const CorpusSummary& train,
                      const CorpusSummary& dev) {
  const auto of_words = [&](WordTask task) {
    return CountLabels(labels.classes[task], train.class_tokens[task], dev.class_tokens[task]);
  };
  if (wanted.entities) {
    PrintLabelTable("entities",
                    CountLabels(labels.entities, train.label_entities, dev.label_entities));
  }
  if (wanted.classes[kTagTask]) PrintLabelTable("words by tag", of_words(kTagTask));
  if (wanted.classes[kMorphTask])
    PrintLabelTable("words by feature", ByFeature(of_words(kMorphTask)));
  if (wanted.classes[kSentenceTask]) {
    LabelCounts marks = of_words(kSentenceTask);
    const std::vector<std::string>& names = labels.classes[kSentenceTask];
    PrintLabelTable("words by place", {{"starting a sentence", marks[names[kStartsSentence]]},
                                       {"within a sentence", marks[names[kInSentence]]}});
  }
  if (wanted.categories) {
    PrintLabelTable("documents by category",
                    CountLabels(labels.categories, train.category_docs, dev.category_docs));
  }
}

}  // namespace peertrain::trainer
