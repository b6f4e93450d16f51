#include "formats/flaws.h"

#include "absl/strings/str_cat.h"

namespace peertrain::trainer {

std::vector<std::string> ReadFlaws::Describe() const {
  std::vector<std::string> messages;
  const auto add = [&](const Flaw& flaw, const char* thing, const char* fate) {
    if (flaw.count == 0) return;
    std::string message = absl::StrCat(flaw.count, " ", thing, flaw.count == 1 ? " " : "s ", fate);
    for (const std::string& example : flaw.examples) absl::StrAppend(&message, "\n  ", example);
    messages.push_back(std::move(message));
  };
  add(misaligned_spans, "span", "left out: misaligned, with an edge inside a token");
  add(overlapping_spans, "span", "left out: overlapping a longer or earlier one");
  add(out_of_range_spans, "span", "left out: empty, or out of the text's range");
  add(misquoted_spans, "span",
      "left out: other text lies at the offsets, which must count code points");
  add(whitespace_edged_spans, "span", "trimmed: whitespace at an edge");
  add(nested_spans, "span", "left out: in a further tag column, where only the first is read");
  add(rejected_records, "record", R"(skipped: the answer is "reject" or "ignore")");
  add(mismatched_tokens, "record", "with tokens that do not spell the text");
  add(blank_words, "row", "skipped: a tag without a word");
  add(unknown_pos, "POS value", "left out: not a universal POS tag");
  add(malformed_features, "morphology value", "left out: not of the form Name=Value|Name=Value");
  add(malformed_categories, "category value", "left out: not a name with a number");
  add(unread_files, "file", "not read: of a folder with .spacy files, only those are");
  add(skipped_lines, "line", "skipped: taken for a comment, a title or a repeated header");
  add(column_choices, "file", "with columns that could be read otherwise");
  add(missing_labels, "category value", "left out: taken to mean that it is missing");
  return messages;
}

}  // namespace peertrain::trainer
