#include "formats/csv_layout.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "formats/csv_record.h"
#include "formats/fields.h"
#include "formats/text_source.h"

namespace peertrain::trainer {
namespace {

constexpr size_t kMaxTitleLines = 10;
constexpr int kSampleRecords = 200;

// The first that a file has wins.
constexpr std::string_view kTextNames[] = {
    "text",   "texts",   "sentence", "utterance",    "content", "document", "body",
    "review", "message", "comment",  "comment_text", "tweet",   "query",    "question"};

std::string NameOfColumn(const std::string& field) {
  return absl::AsciiStrToLower(std::string(Stripped(field)));
}

bool NumbersRows(const std::string& name) {
  return IsAmong(name, {"", "id", "idx", "index", "unnamed: 0"}) || name.ends_with("_id");
}

bool NamesLabelList(const std::string& name) {
  return IsAmong(name, {"labels", "categories", "classes", "tags", "cats"});
}

bool NamesLabels(const std::string& name) {
  return NamesLabelList(name) || IsAmong(name, {"label", "category", "class", "tag", "intent",
                                                "topic", "sentiment", "target"});
}

// Without the blank fields at the end.
template <typename Field>
size_t WidthOf(const std::vector<Field>& fields) {
  size_t width = fields.size();
  while (width > 0 && IsBlank(fields[width - 1])) --width;
  return width;
}

// Whether each line is a row as it stands, and some quote is not as a CSV writer sets them.
bool QuotesNothing(std::string_view rows, size_t columns) {
  bool has_bare_quote = false;
  Fields fields;
  while (!rows.empty()) {
    const std::string_view line = TakeLine(rows);
    SplitAt(line, '\t', fields);
    if (fields.size() < columns && (IsBlank(line) || StartsAsComment(line))) continue;
    if (fields.size() < columns || WidthOf(fields) > columns) return false;
    for (const std::string_view field : fields) has_bare_quote |= HasBareQuote(Stripped(field));
  }
  return has_bare_quote;
}

// What the first rows hold in a column.
struct ValueTally {
  int scores = 0;
  int others = 0;
  // Of either kind: those that end in a digit.
  int numbered = 0;

  bool has_only_scores() const { return scores > 0 && others == 0; }
};

std::vector<ValueTally> TallyValues(std::string_view rows, const CsvLayout& layout) {
  std::vector<ValueTally> tallies(layout.header.size());
  for (int i = 0; i < kSampleRecords && !rows.empty(); ++i) {
    const CsvRecord record = layout.Parse(rows, /*more_follows=*/false);
    if (record.state != CsvRecord::State::kWhole) break;
    rows.remove_prefix(record.bytes);
    for (size_t column = 0; column < std::min(tallies.size(), record.fields.size()); ++column) {
      const std::string_view field = Stripped(record.fields[column]);
      if (field.empty() || MeansMissing(field)) continue;
      ++(ParseScore(field) ? tallies[column].scores : tallies[column].others);
      tallies[column].numbered += absl::ascii_isdigit(field.back());
    }
  }
  return tallies;
}

// Where no column is named for labels, the values tell which hold categories.
void ChooseCategories(const std::vector<std::string>& names, const std::vector<ValueTally>& tallies,
                      CsvLayout& layout) {
  std::vector<size_t> candidates;
  for (size_t column = 0; column < names.size(); ++column) {
    if (column == layout.text || NumbersRows(names[column])) continue;
    candidates.push_back(column);
    if (NamesLabels(names[column])) layout.labels.push_back(column);
  }
  const auto has_only_scores = [&](size_t column) { return tallies[column].has_only_scores(); };
  if (std::ranges::count(names, "label") == 1) {
    // The name settles it, so that a user can.
    layout.labels = {static_cast<size_t>(std::ranges::find(names, "label") - names.begin())};
  } else if (!layout.labels.empty() && std::ranges::all_of(layout.labels, has_only_scores) &&
             std::ranges::count_if(candidates, has_only_scores) >= layout.labels.size() + 2) {
    // As in "sport,politics,topic,weather", where "topic" is one category of several.
    layout.labels.clear();
    layout.doubts_scores = true;
  }
  if (layout.labels.empty()) {
    std::vector<size_t> others;
    for (const size_t column : candidates) {
      (tallies[column].scores >= tallies[column].others ? layout.scores : others).push_back(column);
    }
    const auto has_scores = [&](size_t column) {
      return tallies[column].scores > tallies[column].others;
    };
    if (!others.empty() && std::ranges::none_of(layout.scores, has_scores)) {
      layout.scores.clear();
      layout.labels = others;
    }
  }
  layout.lists_labels = !layout.labels.empty() && NamesLabelList(names[layout.labels[0]]);
  std::ranges::set_difference(candidates, layout.labels.empty() ? layout.scores : layout.labels,
                              std::back_inserter(layout.ignored));
}

// Whether a line of a file that may be prose is a header.
bool IsEvidentHeader(std::string_view line, char delimiter, const std::vector<std::string>& names,
                     bool is_first) {
  const auto is_usual = [](const std::string& name) {
    return NamesLabels(name) || NumbersRows(name) || std::ranges::count(kTextNames, name) > 0;
  };
  // Prose has a space after each comma.
  const bool is_spaced = line.find(std::string{delimiter, ' '}) != std::string_view::npos;
  if (std::ranges::any_of(names, NamesLabels))
    return !is_spaced || std::ranges::all_of(names, is_usual);
  return is_first && !is_spaced && names.size() > 1 && std::ranges::count(names, "text") > 0;
}

std::optional<CsvLayout> LayoutAt(std::string_view rest, char delimiter, bool is_known,
                                  const Fields& titles) {
  const std::string_view line = TakeLine(rest);
  CsvRecord header = ParseCsvRecord(line, delimiter, /*more_follows=*/false);
  std::vector<std::string> names;
  for (const std::string& field : header.fields) names.push_back(NameOfColumn(field));
  const auto text = std::ranges::find_if(
      kTextNames, [&](auto name) { return std::ranges::count(names, name) > 0; });
  if (text == std::end(kTextNames)) return std::nullopt;
  if (!is_known && !IsEvidentHeader(line, delimiter, names, titles.empty())) return std::nullopt;
  // A line above that is as wide is the table's own, and this one a row that has a name's word.
  for (const std::string_view title : titles) {
    const CsvRecord record = ParseCsvRecord(title, delimiter, /*more_follows=*/false);
    if (WidthOf(record.fields) >= WidthOf(names)) return std::nullopt;
  }

  CsvLayout layout = {.delimiter = delimiter,
                      .header = std::move(header.fields),
                      .quotes_nothing = delimiter == '\t' && QuotesNothing(rest, WidthOf(names)),
                      .text = static_cast<size_t>(std::ranges::find(names, *text) - names.begin())};
  const std::vector<ValueTally> tallies = TallyValues(rest, layout);
  const ValueTally& texts = tallies[layout.text];
  const auto names_words = [](const std::string& name) {
    return IsAmong(name, {"word", "words", "token", "tokens"});
  };
  layout.lists_words = texts.numbered > 0 && texts.numbered == texts.scores + texts.others &&
                       std::ranges::any_of(names, names_words);
  ChooseCategories(names, tallies, layout);
  return layout;
}

}  // namespace

std::optional<CsvLayout> FindCsvLayout(std::string_view head, bool is_known) {
  Fields titles;
  for (std::string_view rest = head; !rest.empty() && titles.size() < kMaxTitleLines;) {
    const std::string_view start = rest;
    const std::string_view line = TakeLine(rest);
    if (!CouldBeTitle(line)) continue;
    for (const char delimiter : {'\t', ',', ';', '|'}) {
      const bool is_alone =
          delimiter == ',' && line.find_first_of("\t;|") == std::string_view::npos;
      if (!is_alone && line.find(delimiter) == std::string_view::npos) continue;
      std::optional<CsvLayout> layout = LayoutAt(start, delimiter, is_known, titles);
      if (!layout) continue;
      layout->header_offset = head.size() - start.size();
      return layout;
    }
    titles.push_back(line);
  }
  return std::nullopt;
}

bool MeansMissing(std::string_view text) {
  return text.size() <= 4 &&
         IsAmong(text, {"NaN", "nan", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL"});
}

bool StartsAsComment(std::string_view line) {
  const size_t after = line.find_first_not_of('#');
  return after > 0 && !line.empty() &&
         (after == std::string_view::npos || line[after] == ' ' || line[after] == '\n');
}

bool CouldBeTitle(std::string_view line) {
  return !IsBlank(line) && !StartsAsComment(line) && !line.starts_with("sep=");
}

std::optional<float> ParseScore(std::string_view text) {
  if (text == "0" || text == "1") return text[0] - '0';
  std::string lower = absl::AsciiStrToLower(std::string(text));
  if (lower == "true" || lower == "yes") return 1;
  if (lower == "false" || lower == "no") return 0;
  std::ranges::replace(lower, ',', '.');
  float value = 0;
  if (absl::SimpleAtof(lower, &value) && value >= 0 && value <= 1) return value;
  return std::nullopt;
}

}  // namespace peertrain::trainer
