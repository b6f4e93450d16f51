#include "formats/column_layout.h"

#include "absl/strings/ascii.h"
#include "formats/sentence_reader.h"

namespace peertrain::trainer {
namespace {

constexpr int kSampleRows = 400;
constexpr size_t kMaxColumns = 64;

// The first that a header has wins.
constexpr std::string_view kWordColumnNames[] = {"word",   "words", "token",
                                                 "tokens", "form",  "text"};
constexpr std::string_view kTagColumnNames[] = {"ner", "ner_tag", "ner_tags", "entity", "iob",
                                                "bio", "label",   "labels",   "tag",    "tags"};
constexpr std::string_view kPosColumnNames[] = {"xpos", "pos", "pos_tag", "pos_tags", "upos"};

bool IsBareLabel(std::string_view text) {
  const auto is_letter = [](char c) { return absl::ascii_isalpha(c) || c == '_'; };
  return text.size() > 1 && std::ranges::all_of(text, is_letter) && text[text.size() - 2] != '_';
}

struct ColumnTally {
  int outside = 0;
  int labelled = 0;
  // "-", "_", and B or I alone.
  int unnamed = 0;
  int with_spaces = 0;
  int before_commas = 0;
  bool has_phrases = false;
  // Whether it has a tag that is no word of prose.
  bool is_evident = false;
  std::set<std::string, std::less<>> bare;
  IdTally ids;

  int tags() const { return outside + labelled + unnamed; }

  void Add(std::string_view field, bool follows_tab) {
    ids.Add(field);
    with_spaces += field.find(' ') != std::string_view::npos;
    before_commas += field.size() > 1 && (field.ends_with(',') || field.ends_with(';'));
    const std::optional<EntityTag> tag = ParseEntityTag(field);
    if (!tag) {
      if (IsBareLabel(field)) bare.emplace(field);
    } else if (tag->move == Move::kOut) {
      ++outside;
      is_evident = true;
    } else if (field.size() == 1) {
      ++unnamed;
    } else {
      ++labelled;
      has_phrases |= IsAmong(tag->label, {"NP", "VP", "NC"});
      is_evident |= absl::ascii_isupper(field[0]) &&
                    (follows_tab || (absl::ascii_isupper(field[2]) &&
                                     std::ranges::none_of(field, absl::ascii_islower)));
    }
  }
};

template <typename Header, size_t kCount>
std::optional<size_t> FindNamedColumn(const Header& header,
                                      const std::string_view (&names)[kCount]) {
  for (const std::string_view name : names) {
    for (size_t column = 0; column < header.size(); ++column) {
      if (std::ranges::equal(header[column], name, {}, absl::ascii_tolower)) return column;
    }
  }
  return std::nullopt;
}

// A file's first rows.
struct ColumnSample {
  // In lower case. Empty unless it names each column.
  std::vector<std::string> header;
  std::vector<ColumnTally> tallies{kMaxColumns};
  int rows = 0;
  // The most common number, and the rows that have it.
  size_t columns = 0;
  int full_rows = 0;
  bool has_blank_lines = false;

  bool HasTags(size_t column) const {
    const ColumnTally& tally = tallies[column];
    return 2 * tally.tags() > rows && tally.outside + tally.labelled > 0;
  }
};

ColumnSample SampleColumns(std::string_view head, ColumnDialect dialect) {
  ColumnSample sample;
  const ColumnLayout layout = {.dialect = dialect};
  std::vector<int> widths(kMaxColumns + 1);
  Fields fields;
  std::vector<std::string> unquoted;
  bool follows_blank = false;
  while (!head.empty() && sample.rows < kSampleRows) {
    const std::string_view line = TakeLine(head);
    layout.Split(line, fields, unquoted);
    if (std::ranges::all_of(fields, IsBlank) || IsDocumentMark(line)) {
      follows_blank = sample.rows > 0;
      for (ColumnTally& tally : sample.tallies) tally.ids.Break();
      continue;
    }
    if (line.starts_with('#') && (fields.size() < 2 || !ParseEntityTag(fields.back()))) continue;
    if (sample.rows == 0 && fields.size() <= kMaxColumns && IsColumnHeader(fields)) {
      sample.header.assign(fields.begin(), fields.end());
      for (std::string& name : sample.header) absl::AsciiStrToLower(&name);
      continue;
    }
    ++sample.rows;
    sample.has_blank_lines |= follows_blank;
    if (fields.size() > kMaxColumns) continue;
    ++widths[fields.size()];
    const bool has_tabs = line.find('\t') != std::string_view::npos;
    for (size_t i = 0; i < fields.size(); ++i) sample.tallies[i].Add(fields[i], has_tabs);
  }
  sample.columns = std::ranges::max_element(widths) - widths.begin();
  sample.full_rows = widths[sample.columns];
  // The column that numbers the rows may have no name.
  if (!sample.header.empty() && sample.header.size() + 1 == sample.columns &&
      sample.tallies[0].ids.is_ordered()) {
    sample.header.emplace(sample.header.begin());
  }
  if (sample.header.size() < sample.columns) sample.header.clear();
  return sample;
}

// The one that the header names, or else the first that holds no ids.
void ChooseWordColumn(const ColumnSample& sample, size_t first_tags, ColumnLayout& layout) {
  if (const std::optional<size_t> named = FindNamedColumn(sample.header, kWordColumnNames)) {
    layout.word = *named;
    return;
  }
  if (first_tags == 0) layout.word = 1;
  while (layout.word + 1 < first_tags && sample.tallies[layout.word].ids.is_id()) ++layout.word;
  layout.doubts_word = layout.word + 1 < first_tags && sample.tallies[layout.word].ids.has_digits();
}

void ChooseIdColumns(const ColumnSample& sample, ColumnLayout& layout) {
  bool needs_counter = !sample.has_blank_lines;
  for (size_t column = 0; column < sample.columns; ++column) {
    if (column == layout.word || column == layout.tag) continue;
    const IdTally& ids = sample.tallies[column].ids;
    const std::string name = sample.header.empty() ? "" : sample.header[column];
    const bool is_named = IsAmong(name, {"sentence", "sentence #", "sentence_id", "sentence_idx",
                                         "sentence id", "sent", "sent_id"});
    const bool is_id = sample.header.empty() ? column < layout.word
                                             : name.ends_with("id") || name.starts_with("doc") ||
                                                   (column < layout.word && ids.is_ordered());
    if (is_named || (is_id && ids.has_runs())) {
      layout.ids.push_back({column});
    } else if (is_id && ids.is_ordered() && std::exchange(needs_counter, false)) {
      layout.ids.push_back({column, /*counts_words=*/true});
    }
  }
}

std::optional<ColumnLayout> FindLayout(std::string_view head, ColumnDialect dialect,
                                       bool is_known) {
  const ColumnSample sample = SampleColumns(head, dialect);
  const std::vector<ColumnTally>& tallies = sample.tallies;
  const int rows = sample.rows;
  // Prose has lines of all lengths, and a long line or two prove nothing.
  if (3 * sample.full_rows < 2 * rows || sample.columns > rows + 4) return std::nullopt;

  std::vector<size_t> tagged;
  for (size_t column = 1; column < kMaxColumns; ++column) {
    if (sample.HasTags(column)) tagged.push_back(column);
  }
  if (tagged.empty()) {
    const bool shows_word = sample.columns == 2 || !sample.header.empty();
    if (!shows_word || !sample.HasTags(0) || tallies[0].labelled == 0) return std::nullopt;
    tagged = {0};
  }
  const auto is_evident = [&](size_t column) { return tallies[column].is_evident; };
  if (!is_known && std::ranges::none_of(tagged, is_evident)) return std::nullopt;

  ColumnLayout layout = {.dialect = dialect, .columns = sample.columns};
  ChooseWordColumn(sample, tagged[0], layout);
  const ColumnTally& words = tallies[layout.word];
  // As in "Anna, B-PER", which is for another dialect.
  if (dialect.delimiter == 0 && rows > 1 && words.before_commas == rows) return std::nullopt;
  // Whole texts, whose categories only look like tags.
  const bool is_table = dialect.delimiter != 0 || !sample.header.empty();
  if (is_table && 2 * words.with_spaces > rows) return std::nullopt;

  layout.part_of_speech = FindNamedColumn(sample.header, kPosColumnNames);
  if (!layout.part_of_speech && tagged[0] > layout.word + 1 &&
      !tallies[tagged[0] - 1].ids.is_ordered()) {
    layout.part_of_speech = tagged[0] - 1;
  }
  // CoNLL-2003 has its syntactic chunks before its entities.
  if (tagged.size() > 1 && tallies[tagged[0]].has_phrases) tagged.erase(tagged.begin());
  layout.tag = tagged[0];
  layout.layers.assign(tagged.begin() + 1, tagged.end());
  if (tallies[layout.tag].labelled == 0) layout.bare_labels = tallies[layout.tag].bare;
  ChooseIdColumns(sample, layout);
  return layout;
}

}  // namespace

void ColumnLayout::Split(std::string_view line, Fields& fields,
                         std::vector<std::string>& unquoted) const {
  dialect.Split(line, fields, unquoted);
  if (fields.size() >= columns || dialect.delimiter != 0) return;
  if (line.find(' ') == std::string_view::npos) return;
  // A space may stand for a tab.
  Fields others;
  SplitAtBlanks(line, others);
  if (others.size() == columns) fields = others;
}

std::optional<EntityTag> ColumnLayout::TagOf(const Fields& fields) const {
  if (fields.size() <= std::max(word, tag)) return std::nullopt;
  const std::optional<EntityTag> parsed = ParseEntityTag(fields[tag]);
  if (parsed || bare_labels.empty() || !IsBareLabel(fields[tag])) return parsed;
  return EntityTag{Move::kIn, fields[tag]};
}

std::optional<ColumnLayout> FindColumnLayout(std::string_view head, bool is_known) {
  const bool padded = head.substr(0, 4096).find("\t\t") != std::string_view::npos;
  const ColumnDialect dialects[] = {
      {.padded = padded}, {.padded = !padded}, {'\t'}, {','}, {';'}, {' '}};
  for (const ColumnDialect dialect : dialects) {
    // Without quotes, these two add nothing to the first.
    if (absl::ascii_isblank(dialect.delimiter) && head.find('"') == std::string_view::npos)
      continue;
    if (std::optional<ColumnLayout> layout = FindLayout(head, dialect, is_known)) return layout;
  }
  return std::nullopt;
}

bool IsColumnHeader(const Fields& fields) {
  return FindNamedColumn(fields, kWordColumnNames) && FindNamedColumn(fields, kTagColumnNames);
}

}  // namespace peertrain::trainer
