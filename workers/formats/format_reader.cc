#include "formats/format_reader.h"

namespace peertrain::trainer {

std::string ReadContext::Place() const {
  std::string place = path;
  if (line > 0) absl::StrAppend(&place, ", line ", line);
  if (document > 0) absl::StrAppend(&place, ", document ", document);
  return place;
}

void ReadContext::Note(Flaw ReadFlaws::*flaw, const std::string& detail) const {
  // Without annotation, all that matters is whether the output keeps step with the input.
  if (options.text_only && flaw != &ReadFlaws::skipped_lines) return;
  Flaw& found = flaws.*flaw;
  if (++found.count > Flaw::kExamples) return;
  found.examples.push_back(absl::StrCat(Place(), detail.empty() ? "" : ": ", detail));
}

absl::Status ReadContext::Tokenize(AnnotatedDoc& doc) const {
  absl::StatusOr<std::vector<TextToken>> tokens = tokenizer.Tokenize(doc.source.text);
  if (!tokens.ok()) return Error(tokens.status().message());
  doc.source.tokens = *std::move(tokens);
  doc.cut_by_tokenizer = true;
  return absl::OkStatus();
}

absl::Status ReadContext::CheckSize(const TokenizedText& doc) const {
  if (doc.text.size() <= kMaxDocBytes) return absl::OkStatus();
  return Error("the document's text is over ", kMaxDocBytes >> 20, " MiB. Split it.");
}

}  // namespace peertrain::trainer
