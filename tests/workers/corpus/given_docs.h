// Corpora of documents that a test builds by hand.
#pragma once

#include <string>
#include <vector>

#include "corpus/corpus.h"
#include "support/test.h"
#include "text/rules.h"

namespace peertrain::trainer {

// A document without annotation, whose tokens are parted by spaces and by bars, which are no text.
inline AnnotatedDoc DocOf(std::string_view marked) {
  AnnotatedDoc doc;
  std::string& text = doc.source.text;
  uint32_t begin = 0;
  for (const char c : std::string(marked) + "|") {
    if (c == ' ' || c == '|') {
      if (begin < text.size())
        doc.source.tokens.push_back({begin, static_cast<uint32_t>(text.size())});
      begin = text.size() + (c == ' ' ? 1 : 0);
    }
    if (c != '|') text += c;
  }
  doc.iob.resize(doc.source.tokens.size());
  return doc;
}

class GivenDocs : public DocReader {
 public:
  explicit GivenDocs(std::vector<AnnotatedDoc> docs) : docs_(std::move(docs)) {}

  absl::StatusOr<std::optional<AnnotatedDoc>> Next() override {
    if (next_ == docs_.size()) return std::nullopt;
    return docs_[next_++];
  }
  std::string Place() const override { return "document " + std::to_string(next_); }
  std::vector<std::string> Warnings() const override { return warnings; }

  std::vector<std::string> warnings;

 private:
  std::vector<AnnotatedDoc> docs_;
  size_t next_ = 0;
};

struct GivenCorpus {
  Tokenizer tokenizer = test::Unwrap(Tokenizer::Create(SerializeRules(BuiltInRules("en")), "test"));
  Lexicon lexicon = test::Unwrap(Lexicon::Create({"ORTH"}));
  Labels labels;

  Corpus Read(std::vector<AnnotatedDoc> docs, const CorpusOptions& options) {
    GivenDocs reader(std::move(docs));
    return test::Unwrap(ReadCorpus(reader, options, tokenizer, lexicon, labels));
  }
};

}  // namespace peertrain::trainer
