#include "training/convert.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "formats/doc_reader.h"
#include "formats/doc_writer.h"
#include "text/rule_source.h"
#include "training/console.h"

namespace peertrain::trainer {
namespace {

struct ConvertedCounts {
  int64_t docs = 0;
  int64_t tokenized_docs = 0;
  int64_t tokens = 0;
  int64_t sentences = 0;
  int64_t entities = 0;
  int64_t tags = 0;
  int64_t categorized_docs = 0;

  void Add(const AnnotatedDoc& doc) {
    ++docs;
    tokenized_docs += doc.cut_by_tokenizer;
    tokens += doc.source.tokens.size();
    sentences += doc.sentence_starts.size();
    entities += doc.entities.size();
    tags += std::ranges::count_if(doc.tags, [](const std::string& tag) { return !tag.empty(); });
    categorized_docs += doc.lists_all_categories || !doc.categories.empty();
  }

  std::string Describe() const {
    std::string text = FormatCount(tokens, "token", "tokens");
    const auto add = [&](int64_t count, const char* one, const char* many) {
      if (count > 0) absl::StrAppend(&text, ", ", FormatCount(count, one, many));
    };
    add(sentences, "sentence", "sentences");
    add(entities, "entity", "entities");
    add(tags, "tag", "tags");
    add(categorized_docs, "document with categories", "documents with categories");
    return text;
  }
};

}  // namespace

absl::Status Convert(const ConvertOptions& options) {
  RETURN_IF_ERROR(CheckSparesInput(options.input, options.output));
  ASSIGN_OR_RETURN(const auto writer, DocWriter::Open(options.output));
  const std::string lang = options.lang.empty() ? "en" : options.lang;
  RETURN_IF_ERROR(CheckLanguage(lang));
  ASSIGN_OR_RETURN(const ChosenRules rules, ChooseRules(options.tokenizer, lang));
  ASSIGN_OR_RETURN(Tokenizer tokenizer, Tokenizer::Create(rules.bytes, rules.description));
  ASSIGN_OR_RETURN(const auto reader, DocReader::Open(options.input, tokenizer));
  ConvertedCounts counts;
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<AnnotatedDoc> doc, reader->Next());
    if (!doc) break;
    counts.Add(*doc);
    RETURN_IF_ERROR(writer->Add(*doc));
  }
  for (const std::string& warning : reader->Warnings()) PrintWarning(warning);
  if (counts.docs == 0) return BadInput(options.input, " has no documents to convert");
  RETURN_IF_ERROR(writer->Finish());

  if (const auto& unused = reader->flaws().unused_annotation; !unused.empty()) {
    PrintWarning(absl::StrCat("the input's ", absl::StrJoin(unused, " and "),
                              " are left out, since no component of peertrain learns them"));
  }
  if (counts.tokenized_docs > 0) {
    PrintLine(absl::StrCat("Tokenizer: ", rules.description));
  } else if (!options.lang.empty() || !options.tokenizer.empty()) {
    PrintWarning(absl::StrCat(options.lang.empty() ? "--tokenizer" : "--lang",
                              " has no effect: the input has its own tokens"));
  }
  PrintLine(absl::StrCat("Wrote ", FormatCount(counts.docs, "document", "documents"), " to ",
                         options.output, ": ", counts.Describe()));
  return absl::OkStatus();
}

}  // namespace peertrain::trainer
