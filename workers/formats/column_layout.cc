#include "formats/column_layout.h"

#include "absl/strings/ascii.h"
#include "formats/sentence_reader.h"

namespace peertrain::trainer {
namespace {

constexpr int kSampleRows = 400;
constexpr size_t kMaxColumns = 64;

struct ColumnTally {
  int outside = 0;
  int labelled = 0;
  // "-", "_", and B or I alone.
  int unnamed = 0;
  int bare = 0;
  bool has_phrases = false;

  int tags() const { return outside + labelled + unnamed; }
};

bool IsBareLabel(std::string_view text) {
  const auto is_letter = [](char c) { return absl::ascii_isalpha(c) || c == '_'; };
  return text.size() > 1 && std::ranges::all_of(text, is_letter) && text[text.size() - 2] != '_';
}

void Count(std::string_view field, ColumnTally& tally) {
  const std::optional<EntityTag> tag = ParseEntityTag(field);
  if (!tag) {
    tally.bare += IsBareLabel(field);
  } else if (tag->move == Move::kOut) {
    ++tally.outside;
  } else if (field.size() == 1) {
    ++tally.unnamed;
  } else {
    ++tally.labelled;
    tally.has_phrases |= IsAmong(tag->label, {"NP", "VP", "NC"});
  }
}

std::optional<ColumnLayout> FindLayout(std::string_view head, bool padded) {
  ColumnLayout layout = {.padded = padded};
  std::vector<ColumnTally> tallies(kMaxColumns);
  std::vector<int> widths(kMaxColumns + 1);
  int rows = 0;
  int numbered = 0;
  int64_t last_number = -1;
  Fields fields;
  while (!head.empty() && rows < kSampleRows) {
    const std::string_view line = TakeLine(head);
    if (IsBlank(line) || IsDocumentMark(line)) continue;
    layout.Split(line, fields);
    if (line.starts_with('#') && (fields.size() < 2 || !ParseEntityTag(fields.back()))) continue;
    if (rows == 0 && IsColumnHeader(fields)) continue;
    ++rows;
    if (fields.size() > kMaxColumns) continue;
    ++widths[fields.size()];
    for (size_t i = 0; i < fields.size(); ++i) Count(fields[i], tallies[i]);
    if (const std::optional<int32_t> number = ParseIndex(fields[0])) {
      numbered += *number <= 1 || *number == last_number + 1;
      last_number = *number;
    }
  }
  layout.columns = std::ranges::max_element(widths) - widths.begin();
  // Prose has lines of all lengths, and a long line or two prove nothing.
  if (3 * widths[layout.columns] < 2 * rows || layout.columns > rows + 4) return std::nullopt;

  const auto has_tags = [&](size_t column) {
    const ColumnTally& tally = tallies[column];
    return 2 * tally.tags() > rows && tally.outside + tally.labelled > 0;
  };
  std::vector<size_t> tagged;
  for (size_t column = 1; column < kMaxColumns; ++column) {
    if (has_tags(column)) tagged.push_back(column);
  }
  if (tagged.empty()) {
    if (layout.columns != 2 || !has_tags(0) || tallies[0].labelled == 0) return std::nullopt;
    return ColumnLayout{.word = 1, .tag = 0, .padded = padded};
  }
  if (tagged[0] > 1 && 2 * numbered > rows) layout.word = 1;
  if (tagged[0] > layout.word + 1) layout.part_of_speech = tagged[0] - 1;
  // CoNLL-2003 has its syntactic chunks before its entities.
  if (tagged.size() > 1 && tallies[tagged[0]].has_phrases) tagged.erase(tagged.begin());
  layout.tag = tagged[0];
  layout.layers.assign(tagged.begin() + 1, tagged.end());
  const ColumnTally& tally = tallies[layout.tag];
  layout.bare_labels = tally.bare > 0 && tally.labelled == 0;
  return layout;
}

}  // namespace

void ColumnLayout::Split(std::string_view line, Fields& fields) const {
  padded ? SplitAtBlanks(line, fields) : SplitRow(line, fields);
  if (fields.size() >= columns || line.find(' ') == std::string_view::npos) return;
  // A space may stand for a tab.
  Fields others;
  SplitAtBlanks(line, others);
  if (others.size() == columns) fields = others;
}

std::optional<EntityTag> ColumnLayout::TagOf(const Fields& fields) const {
  if (fields.size() <= std::max(word, tag)) return std::nullopt;
  const std::optional<EntityTag> parsed = ParseEntityTag(fields[tag]);
  if (parsed || !bare_labels || !IsBareLabel(fields[tag])) return parsed;
  return EntityTag{Move::kIn, fields[tag]};
}

std::optional<ColumnLayout> FindColumnLayout(std::string_view head) {
  const bool padded = head.substr(0, 4096).find("\t\t") != std::string_view::npos;
  std::optional<ColumnLayout> layout = FindLayout(head, padded);
  return layout ? layout : FindLayout(head, !padded);
}

bool IsColumnHeader(const Fields& fields) {
  const auto is_among = [](std::string_view field, std::initializer_list<std::string_view> names) {
    return field.size() < 16 && IsAmong(absl::AsciiStrToLower(std::string(field)), names);
  };
  bool has_word = false;
  bool has_tag = false;
  for (const std::string_view field : fields) {
    has_word |= is_among(field, {"word", "words", "token", "tokens", "form", "text"});
    has_tag |= is_among(field, {"tag", "tags", "label", "labels", "ner", "ner_tag", "ner_tags"});
  }
  return has_word && has_tag;
}

}  // namespace peertrain::trainer
