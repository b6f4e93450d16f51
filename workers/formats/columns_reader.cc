#include "formats/columns_reader.h"

#include "absl/strings/ascii.h"
#include "formats/column_layout.h"
#include "formats/sentence_reader.h"
#include "io/files.h"

namespace peertrain::trainer {
namespace {

class ColumnsReader : public SentenceReader {
 public:
  // Files with three layers or more are LitBank's, each of which is one text.
  ColumnsReader(TextSource& source, ReadContext& context, const ColumnLayout& layout)
      : SentenceReader(source, context, /*is_one_document=*/layout.layers.size() >= 2),
        layout_(layout),
        ids_(layout.ids),
        unquoter_(source.Head()) {
    if (layout.doubts_word) {
      context.Note(
          &ReadFlaws::column_choices,
          absl::StrCat("the words are from column ", layout.word + 1,
                       R"(, though most have digits. A header such as "id word tag" settles it.)"));
    }
  }

 private:
  absl::StatusOr<bool> AddLine(std::string_view line, AnnotatedDoc& doc) override {
    layout_.Split(line, fields_, unquoted_);
    std::optional<EntityTag> tag = layout_.TagOf(fields_);
    if (line.starts_with('#') && IsComment(line, tag)) {
      // What could be a word without a usable tag does not go in silence.
      const bool could_be_row =
          !line.starts_with("# ") || (in_sentence_ && fields_.size() <= layout_.columns);
      if (could_be_row && layout_.word == 0) context_.Note(&ReadFlaws::skipped_lines, Quoted(line));
      return false;
    }
    if (doc.source.tokens.empty() && (!tag || !layout_.bare_labels.empty()) &&
        IsColumnHeader(fields_)) {
      return false;
    }
    const bool is_csv = layout_.dialect.delimiter != 0;
    if (is_csv && std::ranges::all_of(fields_, IsBlank)) return true;
    if (!tag) {
      if (is_csv) return RefuseCsvRow(line);
      ASSIGN_OR_RETURN(tag, SplitOtherwise(line));
    }
    if (fields_.size() == 2 * layout_.columns && HasSecondRow()) {
      return context_.Error(Quoted(line),
                            " has two words with their tags. Give each its own line.");
    }
    if (!ids_.empty() && ids_.Changes(fields_)) {
      HoldLine(line);
      return true;
    }
    std::string_view word = fields_[layout_.word];
    if (word.starts_with('"') && !is_csv) word = unquoter_.Unquoted(word);
    if (word.empty()) {
      context_.Note(&ReadFlaws::blank_words, Quoted(line));
      if (tag->move != Move::kIn) entities_.Break();
      return false;
    }

    const auto token = static_cast<int32_t>(doc.source.tokens.size());
    doc.source.unknown_spaces = true;
    AppendWord(doc.source, word, /*space_follows=*/true);
    in_sentence_ = true;
    entities_.Add(doc, token, *tag);
    if (const size_t column = layout_.part_of_speech.value_or(SIZE_MAX);
        column < fields_.size() && fields_[column] != "_") {
      SetValue(doc.tags, token, fields_[column]);
    }
    if (!layout_.layers.empty()) CountNested(word);
    return false;
  }

  absl::Status EndSentence(AnnotatedDoc&) override {
    in_sentence_ = false;
    return absl::OkStatus();
  }

  // "#" and "#hashtag" are words where a tag follows them.
  bool IsComment(std::string_view line, const std::optional<EntityTag>& tag) const {
    const bool is_spaced = line.starts_with("# ");
    const bool is_divided = layout_.dialect.delimiter != 0
                                ? fields_.size() > 1
                                : line.find('\t') != std::string_view::npos;
    if (layout_.word > 0) return is_spaced || !is_divided || !tag;
    if (is_divided) return !tag && is_spaced;
    if (fields_.size() != layout_.columns) {
      // A row with a field too few or too many is an error, as it is for any other word.
      const std::optional<EntityTag> last = ParseEntityTag(fields_.back());
      const bool ends_in_tag = last && absl::ascii_isupper(fields_.back()[0]);
      return !ends_in_tag || (is_spaced && fields_.size() > layout_.columns);
    }
    if (!tag) return true;
    const std::string_view label = fields_[layout_.tag];
    if (ParseEntityTag(label) || layout_.bare_labels.contains(label)) return false;
    return is_spaced || std::ranges::any_of(label, absl::ascii_islower);
  }

  bool HasSecondRow() const {
    const Fields rest(fields_.begin() + layout_.columns, fields_.end());
    return layout_.TagOf(rest) && !ParseEntityTag(rest[layout_.word]);
  }

  absl::Status RefuseCsvRow(std::string_view line) const {
    if (fields_.size() == layout_.columns && layout_.tag < fields_.size()) {
      return context_.Error(Quoted(fields_[layout_.tag]), ", in column ", layout_.tag + 1, ",",
                            kTagAdvice);
    }
    return context_.Error(Quoted(line), " is no row of ", layout_.columns,
                          " fields. Put quotes around a word that holds ",
                          Quoted({&layout_.dialect.delimiter, 1}),
                          " or a quote, and double that quote.");
  }

  // For a row that mixes tabs and spaces, or whose word is a space.
  absl::StatusOr<EntityTag> SplitOtherwise(std::string_view line) {
    const size_t size = fields_.size();
    const std::string found =
        size > std::max(layout_.word, layout_.tag) ? Quoted(fields_[layout_.tag]) : "";
    SplitAtBlanks(line, fields_);
    if (fields_.size() + 1 == layout_.columns && (line[0] == ' ' || line[0] == '\t')) {
      fields_.emplace(fields_.begin());
    }
    const std::optional<EntityTag> tag = layout_.TagOf(fields_);
    if (tag && fields_.size() == layout_.columns) return *tag;
    if (!found.empty())
      return context_.Error(found, ", in column ", layout_.tag + 1, ",", kTagAdvice);
    return context_.Error(Quoted(line), " has no column ", std::max(layout_.word, layout_.tag) + 1,
                          ". Give each row a word and its tag: O, or - if that is unknown.");
  }

  void CountNested(std::string_view word) {
    layer_labels_.resize(layout_.layers.size());
    for (size_t i = 0; i < layout_.layers.size() && layout_.layers[i] < fields_.size(); ++i) {
      const EntityTag tag = ParseEntityTag(fields_[layout_.layers[i]]).value_or(EntityTag{});
      const bool goes_on = tag.move == Move::kIn || tag.move == Move::kLast;
      if (!tag.label.empty() && !(goes_on && tag.label == layer_labels_[i])) {
        context_.Note(&ReadFlaws::nested_spans,
                      absl::StrCat(Quoted(tag.label), " from ", Quoted(word)));
      }
      if (tag.label != layer_labels_[i]) layer_labels_[i] = tag.label;
    }
  }

  const ColumnLayout layout_;
  SentenceIds ids_;
  WordUnquoter unquoter_;
  Fields fields_;
  std::vector<std::string> unquoted_;
  bool in_sentence_ = false;
  // Of the row before.
  std::vector<std::string> layer_labels_;
};

// Takes the last part off "word|POS|TAG". Empty if there is only one.
std::string_view TakeLastPart(std::string_view& item) {
  const size_t bar = item.rfind('|');
  if (bar == 0 || bar == std::string_view::npos) return {};
  const std::string_view part = item.substr(bar + 1);
  item = item.substr(0, bar);
  return part;
}

bool LooksLikeBarredLines(std::string_view head) {
  Fields items;
  while (!head.empty()) {
    const std::string_view line = TakeLine(head);
    if (IsBlank(line) || IsDocumentMark(line) || line.starts_with("# ")) continue;
    SplitAtBlanks(line, items);
    return std::ranges::all_of(items, [](std::string_view item) {
      const std::optional<EntityTag> tag = ParseEntityTag(TakeLastPart(item));
      return tag && tag->move != Move::kMissing;
    });
  }
  return false;
}

// What `spacy convert` calls iob.
class BarredLinesReader : public SentenceReader {
 public:
  BarredLinesReader(TextSource& source, ReadContext& context)
      : SentenceReader(source, context, /*is_one_document=*/false) {}

 private:
  absl::StatusOr<bool> AddLine(std::string_view line, AnnotatedDoc& doc) override {
    if (line.starts_with("# ")) return false;
    doc.source.unknown_spaces = true;
    SplitAtBlanks(line, items_);
    for (const std::string_view item : items_) {
      std::string_view word = item;
      const std::optional<EntityTag> tag = ParseEntityTag(TakeLastPart(word));
      if (!tag) return context_.Error("the end of ", Quoted(item), kTagAdvice);
      const auto token = static_cast<int32_t>(doc.source.tokens.size());
      SetValue(doc.tags, token, TakeLastPart(word));
      AppendWord(doc.source, word, /*space_follows=*/true);
      entities_.Add(doc, token, *tag);
    }
    return true;
  }

  Fields items_;
};

}  // namespace

bool LooksLikeColumns(std::string_view head) {
  return LooksLikeBarredLines(head) || FindColumnLayout(head, /*is_known=*/false);
}

std::unique_ptr<FormatReader> OpenColumns(TextSource& source, ReadContext& context) {
  const std::string_view head = source.Head();
  if (LooksLikeBarredLines(head)) return std::make_unique<BarredLinesReader>(source, context);
  std::optional<ColumnLayout> layout = FindColumnLayout(head, /*is_known=*/false);
  if (!layout) layout = FindColumnLayout(head, /*is_known=*/true);
  return std::make_unique<ColumnsReader>(source, context, layout.value_or(ColumnLayout()));
}

}  // namespace peertrain::trainer
