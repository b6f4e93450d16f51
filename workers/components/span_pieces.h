// Cuts documents into spans, and those into word pieces, as spacy-transformers does.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "schema/doc.h"
#include "schema/transformer_spec.h"

namespace peertrain::trainer {

// Of a document of `length` words: the spans that share a word with `wanted`, in order.
std::vector<TokenRange> SpansOver(const TransformerSpec& spec, int32_t length, TokenRange wanted);

// Not thread-safe. Its arguments must outlive it.
class SpanSplitter {
 public:
  // `space_column` is that of the attribute SPACY.
  SpanSplitter(const TransformerSpec& spec, const WordTable& words, int space_column)
      : spec_(spec), words_(words), space_column_(space_column) {}

  // At most TransformerSpec::most_pieces. They are valid until the next call.
  std::span<const Subword> Split(std::span<const WordId> span);
  // Those of the last span's words that one of its pieces stands for.
  TokenRange WordsOf(Subword piece) const;

 private:
  const TransformerSpec& spec_;
  const WordTable& words_;
  int space_column_;
  std::string text_;
  // Each word's bytes in the text.
  std::vector<int32_t> begins_;
  std::vector<int32_t> ends_;
  std::vector<Subword> pieces_;
};

}  // namespace peertrain::trainer
