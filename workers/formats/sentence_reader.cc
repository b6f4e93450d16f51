#include "formats/sentence_reader.h"

#include "formats/fields.h"

namespace peertrain::trainer {
namespace {

constexpr size_t kSentencesPerDoc = 10;

bool HasDocumentMark(std::string_view text) {
  while (!text.empty()) {
    if (IsDocumentMark(TakeLine(text))) return true;
  }
  return false;
}

}  // namespace

bool IsDocumentMark(std::string_view line) {
  while (line.starts_with(' ')) line.remove_prefix(1);
  return line.starts_with("-DOCSTART-") || line.starts_with("\"-DOCSTART-") ||
         line.starts_with("# newdoc");
}

SentenceReader::SentenceReader(TextSource& source, ReadContext& context, bool is_one_document)
    : context_(context),
      source_(source),
      counts_sentences_(!is_one_document && !HasDocumentMark(source.Head())) {}

absl::StatusOr<bool> SentenceReader::Next(AnnotatedDoc& doc) {
  int64_t first_line = 0;
  int32_t sentence_start = 0;
  while (true) {
    if (!held_line_) line_number_ = source_.line();
    context_.line = line_number_;
    const std::optional<std::string_view> line =
        held_line_ ? std::exchange(held_line_, std::nullopt) : source_.NextLine();
    const bool is_mark = line && IsDocumentMark(*line);
    if (line && !is_mark && !IsBlank(*line)) {
      if (doc.source.tokens.empty()) first_line = context_.line;
      ASSIGN_OR_RETURN(const bool ends_sentence, AddLine(*line, doc));
      if (doc.source.text.size() > kMaxDocBytes) return context_.CheckSize(doc.source);
      if (!ends_sentence) continue;
    }
    RETURN_IF_ERROR(EndSentence(doc));
    entities_.Break();
    const auto size = static_cast<int32_t>(doc.source.tokens.size());
    if (size > sentence_start) doc.sentence_starts.push_back(std::exchange(sentence_start, size));
    if (is_mark) counts_sentences_ = false;
    const bool is_full = counts_sentences_ && doc.sentence_starts.size() == kSentencesPerDoc;
    if (!line || is_full || (is_mark && size > 0)) {
      context_.line = first_line;
      return size > 0;
    }
  }
}

}  // namespace peertrain::trainer
