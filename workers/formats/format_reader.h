// What the readers of the single formats share.
#pragma once

#include <cstdint>
#include <string>

#include "base/status.h"
#include "formats/doc_reader.h"

namespace peertrain::trainer {

inline constexpr size_t kMaxDocBytes = 256 << 20;

struct ReadContext {
  std::string path;
  Tokenizer& tokenizer;
  ReadOptions options;
  ReadFlaws& flaws;

  // Where the reader is, counting from 1. Those that are 0 do not apply.
  int64_t line = 0;
  int64_t document = 0;

  std::string Place() const;

  // Bad input at this place.
  template <typename... Parts>
  absl::Status Error(const Parts&... parts) const {
    return BadInput(Place(), ": ", parts...);
  }

  // Counts a flaw at this place.
  void Note(Flaw ReadFlaws::*flaw, const std::string& detail) const;

  // Gives `doc`, which has its text, the tokenizer's tokens.
  absl::Status Tokenize(AnnotatedDoc& doc) const;
  absl::Status CheckSize(const TokenizedText& doc) const;
};

class FormatReader {
 public:
  virtual ~FormatReader() = default;

  // Fills `doc`, which is empty, and may leave its `iob` short. False after the last document.
  virtual absl::StatusOr<bool> Next(AnnotatedDoc& doc) = 0;

  // The memory that it holds besides the document, roughly.
  virtual int64_t HeldBytes() const { return 0; }
};

inline void AppendWord(TokenizedText& doc, std::string_view word, bool space_follows) {
  const auto begin = static_cast<uint32_t>(doc.text.size());
  doc.text += word;
  doc.tokens.push_back({begin, static_cast<uint32_t>(doc.text.size())});
  if (space_follows) doc.text += ' ';
}

// Sets a token's entry in `tags`, `pos` or `morphs`, which stay empty until one has a value. Tokens
// come in order.
inline void SetValue(std::vector<std::string>& values, size_t token, std::string_view value) {
  if (value.empty()) return;
  values.resize(token);
  values.emplace_back(value);
}

}  // namespace peertrain::trainer
