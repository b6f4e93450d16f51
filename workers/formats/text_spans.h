// Fitting tokens and spans, which files give by their text or their offsets, to a document's text.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "formats/format_reader.h"

namespace peertrain::trainer {

// Turns offsets in code points, as Python's are, into bytes.
class CharIndex {
 public:
  explicit CharIndex(std::string_view text);

  int64_t size() const { return size_; }
  // Requires 0 <= offset <= size().
  uint32_t Byte(int64_t offset) const { return bytes_.empty() ? offset : bytes_[offset]; }

 private:
  int64_t size_;
  // Empty for ASCII.
  std::vector<uint32_t> bytes_;
};

// Cuts `doc`, which has its text, into `words` and the whitespace between them. Returns each
// word's token, or nothing if they do not spell the text.
std::optional<std::vector<int32_t>> CutIntoWords(std::span<const std::string_view> words,
                                                 TokenizedText& doc);

struct TextSpan {
  // In code points.
  int64_t start = 0;
  int64_t end = 0;
  // Empty for a stretch that is not annotated.
  std::string_view label;
  // What the file says lies there.
  std::optional<std::string_view> text;
};

// Sets the entities of `doc`, which has its tokens; the other tokens get `rest`. Of overlapping
// spans the longest stays. Those that cannot be used are counted, and their tokens are missing.
void SetEntities(std::span<const TextSpan> spans, const CharIndex& chars, Iob rest,
                 const ReadContext& context, AnnotatedDoc& doc);

}  // namespace peertrain::trainer
