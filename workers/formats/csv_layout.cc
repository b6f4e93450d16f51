#include "formats/csv_layout.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "formats/csv_record.h"
#include "formats/fields.h"
#include "formats/text_source.h"

namespace peertrain::trainer {
namespace {

constexpr int kMaxTitleLines = 10;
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

// Without a column that is named for labels, the values tell which hold categories.
void FindUnnamedCategories(std::string_view rows, const std::vector<std::string>& names,
                           CsvLayout& layout) {
  std::vector<int> balance(names.size());
  for (int i = 0; i < kSampleRecords && !rows.empty(); ++i) {
    const CsvRecord record = ParseCsvRecord(rows, layout.delimiter, /*more_follows=*/false);
    if (record.state != CsvRecord::State::kWhole) break;
    rows.remove_prefix(record.bytes);
    for (size_t column = 0; column < std::min(names.size(), record.fields.size()); ++column) {
      const std::string_view field = Stripped(record.fields[column]);
      if (!field.empty()) balance[column] += ParseScore(field) ? 1 : -1;
    }
  }
  std::vector<size_t> others;
  for (size_t column = 0; column < names.size(); ++column) {
    if (column == layout.text || NumbersRows(names[column])) continue;
    (balance[column] >= 0 ? layout.scores : others).push_back(column);
  }
  const auto has_scores = [&](size_t column) { return balance[column] > 0; };
  if (!others.empty() && std::ranges::none_of(layout.scores, has_scores)) {
    layout.scores.clear();
    layout.labels = others;
  }
}

std::optional<CsvLayout> LayoutAt(std::string_view rest, char delimiter, bool is_known,
                                  bool is_first) {
  const std::string_view line = rest.substr(0, rest.find('\n'));
  CsvRecord header = ParseCsvRecord(line, delimiter, /*more_follows=*/false);
  std::vector<std::string> names;
  for (const std::string& field : header.fields) names.push_back(NameOfColumn(field));
  const auto text = std::ranges::find_if(
      kTextNames, [&](auto name) { return std::ranges::count(names, name) > 0; });
  if (text == std::end(kTextNames)) return std::nullopt;

  CsvLayout layout = {.delimiter = delimiter,
                      .header = std::move(header.fields),
                      .text = static_cast<size_t>(std::ranges::find(names, *text) - names.begin())};
  for (size_t column = 0; column < names.size(); ++column) {
    const bool is_list =
        IsAmong(names[column], {"labels", "categories", "classes", "tags", "cats"});
    if (is_list || IsAmong(names[column], {"label", "category", "class", "tag", "intent", "topic",
                                           "sentiment", "target"})) {
      layout.labels.push_back(column);
      layout.lists_labels = is_list;
    }
  }
  // The name settles it, so that a user can.
  const auto label = std::ranges::find(names, "label");
  if (label != names.end() && std::ranges::count(names, "label") == 1) {
    layout.labels = {static_cast<size_t>(label - names.begin())};
    layout.lists_labels = false;
  }
  if (!layout.labels.empty()) return layout;
  // Prose has a space after each comma.
  const bool is_evident = is_first && names.size() > 1 && *text == "text" &&
                          line.find(std::string{delimiter, ' '}) == std::string_view::npos;
  if (!is_known && !is_evident) return std::nullopt;
  FindUnnamedCategories(rest.substr(line.size()), names, layout);
  return layout;
}

}  // namespace

std::optional<CsvLayout> FindCsvLayout(std::string_view head, bool is_known) {
  int titles = 0;
  for (std::string_view rest = head; !rest.empty() && titles < kMaxTitleLines;) {
    const std::string_view start = rest;
    const std::string_view line = TakeLine(rest);
    if (IsBlank(line) || line.starts_with("# ") || line.starts_with("sep=")) continue;
    for (const char delimiter : {'\t', ',', ';', '|'}) {
      const bool is_alone =
          delimiter == ',' && line.find_first_of("\t;|") == std::string_view::npos;
      if (!is_alone && line.find(delimiter) == std::string_view::npos) continue;
      std::optional<CsvLayout> layout = LayoutAt(start, delimiter, is_known, titles == 0);
      if (!layout) continue;
      layout->header_offset = head.size() - start.size();
      return layout;
    }
    ++titles;
  }
  return std::nullopt;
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
