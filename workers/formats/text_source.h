#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "io/byte_stream.h"

namespace peertrain::trainer {

// Of a line, or of a record that runs over several.
inline constexpr size_t kMaxRecordBytes = 128 << 20;
inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// A text file as valid UTF-8 with LF for each line's end, however it was saved. A failure looks
// like the end, and status() tells the two apart. Views last until the next call that gives one.
class TextSource {
 public:
  TextSource(std::unique_ptr<ByteStream> bytes, std::string path);

  // The start of the unread text, from which formats are told: whole lines, if there is one.
  std::string_view Head();

  // Without its end. Nothing after the last.
  std::optional<std::string_view> NextLine();

  // For records that are not lines: at least `size` bytes, unless fewer are left.
  std::string_view Peek(size_t size) { return text_->Peek(size); }
  // Lengthens what Peek or Extend gave. False at the end, and for a record that is too long.
  bool Extend(std::string_view& window);
  void Skip(size_t size);

  // That of the first unread byte, counting from 1.
  int64_t line() const { return line_; }
  absl::Status status();

 private:
  std::unique_ptr<ByteStream> text_;
  std::string path_;
  int64_t line_ = 1;
  bool too_long_ = false;
};

// `bytes` in UTF-8 if they start with a byte order mark of UTF-16, and else as they are. The mark
// is kept. The stream fails with DataLoss where it is not UTF-16.
std::unique_ptr<ByteStream> FromUtf16(std::unique_ptr<ByteStream> bytes);

// Takes the first line off `text`.
std::string_view TakeLine(std::string_view& text);

// `text` without a character that its end cuts in two.
std::string_view WholeChars(std::string_view text);

}  // namespace peertrain::trainer
