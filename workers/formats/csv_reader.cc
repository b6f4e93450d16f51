#include "formats/csv_reader.h"

#include <set>

#include "absl/strings/str_join.h"
#include "formats/csv_layout.h"
#include "formats/csv_record.h"
#include "formats/fields.h"
#include "io/files.h"

namespace peertrain::trainer {
namespace {

// pandas writes 1 as 1.0 in a column that has gaps.
std::string_view WithoutZeroFraction(std::string_view label) {
  if (!label.ends_with(".0")) return label;
  const std::string_view whole = label.substr(0, label.size() - 2);
  return ParseIndex(whole.substr(whole.starts_with('-'))) ? whole : label;
}

// "a|b", "a;b", "a, b" and Python's "['a', 'b']".
void AddListedLabels(std::string_view list, AnnotatedDoc& doc) {
  if (list.starts_with('[') && list.ends_with(']')) list = list.substr(1, list.size() - 2);
  const size_t separator = list.find_first_of("|;");
  Fields items;
  SplitAt(list, separator == std::string_view::npos ? ',' : list[separator], items);
  std::set<std::string_view> seen;
  for (std::string_view item : items) {
    item = Stripped(item);
    if (item.size() >= 2 && (item[0] == '\'' || item[0] == '"') && item.back() == item[0]) {
      item = item.substr(1, item.size() - 2);
    }
    item = WithoutZeroFraction(item);
    if (!item.empty() && seen.insert(item).second) doc.categories.emplace_back(item, 1);
  }
}

std::string DescribeChoice(const CsvLayout& layout) {
  const auto list = [&](const std::vector<size_t>& columns) {
    constexpr size_t kShown = 8;
    std::vector<std::string> names;
    for (size_t i = 0; i < std::min(columns.size(), kShown); ++i)
      names.push_back(Quoted(Stripped(layout.header[columns[i]])));
    if (columns.size() > kShown)
      names.push_back(absl::StrCat("and ", columns.size() - kShown, " more"));
    return absl::StrJoin(names, ", ");
  };
  const bool is_settled = !layout.labels.empty() && layout.header[layout.labels[0]] == "label" &&
                          layout.header[layout.text] == "text";
  return absl::StrCat("the text is from ", list({layout.text}),
                      layout.labels.empty() ? ", and the categories are " + list(layout.scores)
                                            : ", and the categories from " + list(layout.labels),
                      layout.ignored.empty() ? "" : ". Not read: " + list(layout.ignored),
                      is_settled ? "." : R"(. To choose others, name them "text" and "label".)");
}

class CsvReader : public FormatReader {
 public:
  CsvReader(TextSource& source, ReadContext& context, CsvLayout layout)
      : source_(source), context_(context), layout_(std::move(layout)) {
    columns_ = layout_.header.size();
    while (IsBlank(layout_.header[columns_ - 1])) --columns_;
  }

  absl::StatusOr<bool> Next(AnnotatedDoc& doc) override {
    CsvRecord record;
    do {
      context_.line = source_.line();
      if (source_.Peek(1).empty()) return false;
      ASSIGN_OR_RETURN(record, NextRecord());
    } while (!IsDocument(record));
    if (!context_.options.text_only) RETURN_IF_ERROR(ReadCategories(record.fields, doc));
    doc.source.text = std::move(record.fields[layout_.text]);
    RETURN_IF_ERROR(context_.Tokenize(doc));
    return true;
  }

 private:
  bool Fits(const CsvRecord& record) const {
    const std::vector<std::string>& fields = record.fields;
    return fields.size() >= columns_ &&
           std::all_of(fields.begin() + columns_, fields.end(), IsBlank);
  }

  bool IsDocument(const CsvRecord& record) const {
    // Each row has its prediction, so that the output keeps step.
    if (context_.options.text_only) return record.fields.size() >= columns_;
    if (columns_ == 1 || record.fields != layout_.header) return !record.blank();
    // Files that were joined repeat the header.
    context_.Note(&ReadFlaws::skipped_lines, "the header again");
    return false;
  }

  // Whether most lines of a record that has several would be rows, if its quotes were characters.
  bool EnclosesRows(std::string_view lines) const {
    const auto is_row = [&](std::string_view line) {
      return std::ranges::count(line, '\t') + 1 >= columns_;
    };
    if (!is_row(TakeLine(lines))) return false;
    int64_t balance = 0;
    while (!lines.empty()) {
      const std::string_view line = TakeLine(lines);
      if (!IsBlank(line)) balance += is_row(line) ? 1 : -1;
    }
    return balance > 0;
  }

  // Whether a line that starts with "# " and has a row's fields may be a comment all the same.
  bool MayBeComment(const CsvRecord& record) const {
    return columns_ > 1 && (layout_.text > 0 || record.fields[1].starts_with(' '));
  }

  // A comment, which is a line with "# " that is too short for a row, gives a record of no fields.
  absl::StatusOr<CsvRecord> NextRecord() {
    std::string_view window = source_.Peek(1);
    CsvRecord record = layout_.Parse(window, /*more_follows=*/true);
    while (record.state == CsvRecord::State::kUnfinished) {
      const bool more_follows = source_.Extend(window);
      record = layout_.Parse(window, more_follows);
    }
    RETURN_IF_ERROR(source_.status());
    if (record.state == CsvRecord::State::kOpenQuote) {
      return context_.Error(
          "a quote is never closed. Close it, and double the quotes within a text.");
    }
    if (record.state == CsvRecord::State::kStrayQuote) {
      return context_.Error(
          "text follows a closing quote. Double the quotes within a quoted text.");
    }
    window = window.substr(0, record.bytes);
    if (layout_.delimiter == '\t' && !layout_.quotes_nothing && EnclosesRows(window)) {
      return context_.Error(
          "a quote opens here and closes on a later line, but those lines look like rows. If they "
          "are, put quotes around this text and double its own. If not, remove the tabs from it.");
    }
    if (window.starts_with('#') && StartsAsComment(window)) {
      const std::string line = Quoted(TakeLine(window));
      if (record.fields.size() < columns_) {
        context_.Note(&ReadFlaws::skipped_lines, line);
        record.fields.clear();
      } else if (MayBeComment(record)) {
        return context_.Error(
            line, " could be a comment or a row. Remove it, or put quotes around its first field.");
      }
    }
    source_.Skip(record.bytes);
    if (record.blank() || Fits(record)) return record;
    return context_.Error("the row has ", record.fields.size(),
                          record.fields.size() == 1 ? " field" : " fields", ", and the header ",
                          columns_, ". Put quotes around a text that holds ",
                          Quoted({&layout_.delimiter, 1}), " or a line break.");
  }

  // Empty if it is missing.
  std::string_view ValueIn(const std::string& field) const {
    const std::string_view value = Stripped(field);
    if (!MeansMissing(value)) return value;
    context_.Note(&ReadFlaws::missing_labels, Quoted(value));
    return {};
  }

  absl::Status ReadCategories(const std::vector<std::string>& fields, AnnotatedDoc& doc) const {
    if (!layout_.labels.empty()) {
      const std::string_view label = ValueIn(fields[layout_.labels[0]]);
      doc.lists_all_categories = !label.empty();
      if (layout_.lists_labels) {
        AddListedLabels(label, doc);
      } else if (!label.empty()) {
        doc.categories.emplace_back(WithoutZeroFraction(label), 1);
      }
    }
    for (const size_t column : layout_.scores) {
      const std::string_view name = Stripped(layout_.header[column]);
      const std::string_view field = ValueIn(fields[column]);
      if (field.empty()) continue;
      const std::optional<float> score = ParseScore(field);
      if (!score) {
        return context_.Error(Quoted(field), ", in the column of the category ", Quoted(name),
                              ", is no number from 0 to 1. Correct it, or remove the column.");
      }
      doc.categories.emplace_back(name, *score);
    }
    return absl::OkStatus();
  }

  TextSource& source_;
  ReadContext& context_;
  const CsvLayout layout_;
  // Without nameless ones at the end.
  size_t columns_;
};

}  // namespace

bool LooksLikeCsv(std::string_view head) {
  return FindCsvLayout(head, /*is_known=*/false).has_value();
}

absl::StatusOr<std::unique_ptr<FormatReader>> OpenCsv(TextSource& source, ReadContext& context) {
  std::string_view head = source.Head();
  std::optional<CsvLayout> layout = FindCsvLayout(head, /*is_known=*/true);
  if (head.empty()) return context.Error("the file is empty.");
  context.line = 1;
  if (!layout) {
    return context.Error(
        Quoted(TakeLine(head)),
        " is no header with a column of texts, and no column has entity tags. "
        R"(Start the table with a line such as "text,label", or name that column "text".)");
  }
  for (std::string_view above = head.substr(0, layout->header_offset); !above.empty();
       ++context.line) {
    const std::string_view line = TakeLine(above);
    if (CouldBeTitle(line)) context.Note(&ReadFlaws::skipped_lines, Quoted(line));
  }
  source.Skip(layout->header_offset);
  context.line = source.line();
  if (layout->lists_words) {
    return context.Error(
        "the column ", Quoted(layout->header[layout->text]),
        " holds numbers, so each row seems to be a word, but no column has entity tags. "
        "Give each word one, such as O or B-LABEL, or give each row a whole text.");
  }
  if (layout->labels.size() > 1 && !context.options.text_only) {
    return context.Error("either of the columns ", Quoted(layout->header[layout->labels[0]]),
                         " and ", Quoted(layout->header[layout->labels[1]]),
                         R"( could hold the categories. Name the right one "label".)");
  }
  if (!layout->ignored.empty() || layout->doubts_scores) {
    context.Note(&ReadFlaws::column_choices, DescribeChoice(*layout));
  }
  source.NextLine();
  return std::make_unique<CsvReader>(source, context, *std::move(layout));
}

}  // namespace peertrain::trainer
