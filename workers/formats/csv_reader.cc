#include "formats/csv_reader.h"

#include <set>

#include "formats/csv_layout.h"
#include "formats/csv_record.h"
#include "formats/fields.h"
#include "io/files.h"

namespace peertrain::trainer {
namespace {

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
    if (!item.empty() && seen.insert(item).second) doc.categories.emplace_back(item, 1);
  }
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
      // Files that were joined repeat the header.
    } while (record.blank() || record.fields == layout_.header);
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

  // A comment, which is a line with "#" that is no row, gives a blank record.
  absl::StatusOr<CsvRecord> NextRecord() {
    std::string_view window = source_.Peek(1);
    CsvRecord record = ParseCsvRecord(window, layout_.delimiter, /*more_follows=*/true);
    while (record.state == CsvRecord::State::kUnfinished) {
      const bool more_follows = source_.Extend(window);
      record = ParseCsvRecord(window, layout_.delimiter, more_follows);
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
    const bool is_comment = window.starts_with('#') && record.fields.size() < columns_;
    source_.Skip(record.bytes);
    if (is_comment) return CsvRecord();
    if (record.blank() || Fits(record)) return record;
    return context_.Error("the row has ", record.fields.size(),
                          record.fields.size() == 1 ? " field" : " fields", ", and the header ",
                          columns_, ". Put quotes around a text that holds ",
                          Quoted({&layout_.delimiter, 1}), " or a line break.");
  }

  absl::Status ReadCategories(const std::vector<std::string>& fields, AnnotatedDoc& doc) const {
    if (!layout_.labels.empty()) {
      const std::string_view label = Stripped(fields[layout_.labels[0]]);
      doc.lists_all_categories = !label.empty();
      if (layout_.lists_labels) {
        AddListedLabels(label, doc);
      } else if (!label.empty()) {
        doc.categories.emplace_back(label, 1);
      }
    }
    for (const size_t column : layout_.scores) {
      const std::string_view name = Stripped(layout_.header[column]);
      const std::string_view field = Stripped(fields[column]);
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
    return context.Error(Quoted(TakeLine(head)),
                         " is no header with a column of texts, and no column has entity tags. "
                         R"(Start the table with a line such as "text,label".)");
  }
  source.Skip(layout->header_offset);
  context.line = source.line();
  if (layout->labels.size() > 1 && !context.options.text_only) {
    return context.Error("either of the columns ", Quoted(layout->header[layout->labels[0]]),
                         " and ", Quoted(layout->header[layout->labels[1]]),
                         R"( could hold the categories. Name the right one "label".)");
  }
  source.NextLine();
  return std::make_unique<CsvReader>(source, context, *std::move(layout));
}

}  // namespace peertrain::trainer
