#pragma once

#include "formats/entity_tags.h"
#include "formats/format_reader.h"
#include "formats/text_source.h"

namespace peertrain::trainer {

// Whether it is a -DOCSTART- line or a "# newdoc" comment.
bool IsDocumentMark(std::string_view line);

// Reads files with blank lines between sentences. Document marks divide them, or where they have
// none, each ten sentences make a document.
class SentenceReader : public FormatReader {
 public:
  absl::StatusOr<bool> Next(AnnotatedDoc& doc) final;

 protected:
  SentenceReader(TextSource& source, ReadContext& context, bool is_one_document);

  // Takes a line that is neither blank nor a mark. True if that ends a sentence.
  virtual absl::StatusOr<bool> AddLine(std::string_view line, AnnotatedDoc& doc) = 0;
  virtual absl::Status EndSentence(AnnotatedDoc&) { return absl::OkStatus(); }
  // For AddLine, which then returns true: its line is the next sentence's, and is to come again.
  void HoldLine(std::string_view line) { held_line_ = line; }

  ReadContext& context_;
  TagDecoder entities_;

 private:
  TextSource& source_;
  bool counts_sentences_;
  std::optional<std::string_view> held_line_;
  int64_t line_number_ = 0;
};

}  // namespace peertrain::trainer
