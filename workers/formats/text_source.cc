#include "formats/text_source.h"

#include <simdjson.h>

#include <algorithm>

#include "base/status.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

constexpr size_t kHeadBytes = 256 << 10;

// Files that were joined have the marks of all. Before a tab, one is a word in a column.
std::string_view WithoutMarks(std::string_view line) {
  while (line.starts_with(kByteOrderMark) &&
         !line.substr(kByteOrderMark.size()).starts_with('\t')) {
    line.remove_prefix(kByteOrderMark.size());
  }
  return line;
}

void AppendUtf8(char32_t c, std::string& out) {
  constexpr uint8_t kLeads[] = {0, 0xC0, 0xE0, 0xF0};
  const int more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
  out += static_cast<char>(kLeads[more] | c >> 6 * more);
  for (int i = more - 1; i >= 0; --i) out += static_cast<char>(0x80 | (c >> 6 * i & 0x3F));
}

// Here and below, DataLoss is a fault in the text, after all that has been produced.
class Utf16Stream : public ByteStream {
 public:
  Utf16Stream(std::unique_ptr<ByteStream> bytes, bool big_endian)
      : bytes_(std::move(bytes)), high_(big_endian ? 0 : 1) {}

 private:
  absl::StatusOr<bool> Produce(std::string& out) override {
    const std::string_view block = bytes_->Peek(4).substr(0, kBlockBytes);
    RETURN_IF_ERROR(bytes_->status());
    const auto unit = [&](size_t i) -> char32_t {
      return static_cast<uint8_t>(block[i + high_]) << 8 |
             static_cast<uint8_t>(block[i + 1 - high_]);
    };
    size_t i = 0;
    for (; i + 2 <= block.size(); i += 2) {
      char32_t c = unit(i);
      if ((c & 0xF800) == 0xD800) {
        if (c >= 0xDC00 || i + 4 > block.size() || (unit(i + 2) & 0xFC00) != 0xDC00) break;
        i += 2;
        c = 0x10000 + ((c & 0x3FF) << 10) + (unit(i) & 0x3FF);
      }
      AppendUtf8(c, out);
    }
    if (i == 0 && !block.empty()) {
      return absl::DataLossError("it is not valid UTF-16. Save the file again, as UTF-8.");
    }
    bytes_->Skip(i);
    return i > 0;
  }

  const std::unique_ptr<ByteStream> bytes_;
  const size_t high_;
};

class CheckedText : public ByteStream {
 public:
  explicit CheckedText(std::unique_ptr<ByteStream> bytes) : bytes_(std::move(bytes)) {}

 private:
  absl::StatusOr<bool> Produce(std::string& out) override {
    std::string_view block = bytes_->Peek(4).substr(0, kBlockBytes);
    if (block.empty()) {
      out.append(std::exchange(returns_, 0), '\n');
      RETURN_IF_ERROR(bytes_->status());
      return false;
    }
    if (block.size() >= 4) block = WholeChars(block);
    bytes_->Skip(block.size());
    const auto is_text = [](std::string_view text) {
      return text.find('\0') == std::string_view::npos &&
             simdjson::validate_utf8(text.data(), text.size());
    };
    if (is_text(block)) {
      AppendLines(block, out);
      return true;
    }
    while (true) {
      const std::string_view line =
          block.substr(0, std::min(block.find_first_of("\r\n"), block.size() - 1) + 1);
      if (!is_text(line)) return Fault(line, out);
      AppendLines(line, out);
      block.remove_prefix(line.size());
    }
  }

  absl::Status Fault(std::string_view line, std::string& out) {
    out.append(std::exchange(returns_, 0), '\n');
    // A character may be cut because the stream below has failed.
    RETURN_IF_ERROR(bytes_->Peek(1).empty() ? bytes_->status() : absl::OkStatus());
    return absl::DataLossError(
        line.find('\0') != std::string_view::npos
            ? "it has a zero byte, as binary files do, and UTF-16 without a byte order mark. Save "
              "the file as UTF-8 text."
            : "it is not valid UTF-8. Save the file as UTF-8.");
  }

  // CR CR LF, which Python's csv module can write on Windows, is one line's end too.
  void AppendLines(std::string_view text, std::string& out) {
    while (!text.empty()) {
      const size_t size = std::min(text.find('\r'), text.size());
      if (size > 0) {
        if (text[0] != '\n') out.append(returns_, '\n');
        returns_ = 0;
        out += text.substr(0, size);
      }
      if (size == text.size()) return;
      ++returns_;
      text.remove_prefix(size + 1);
    }
  }

  const std::unique_ptr<ByteStream> bytes_;
  // The carriage returns that wait for what follows them.
  size_t returns_ = 0;
};

}  // namespace

std::string_view WholeChars(std::string_view text) {
  for (size_t tail = 1; tail <= std::min<size_t>(3, text.size()); ++tail) {
    const auto byte = static_cast<uint8_t>(text[text.size() - tail]);
    if ((byte & 0xC0) == 0x80) continue;
    const size_t size = 1 + (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0);
    return size > tail ? text.substr(0, text.size() - tail) : text;
  }
  return text;
}

std::string_view TakeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return WithoutMarks(line);
}

std::unique_ptr<ByteStream> FromUtf16(std::unique_ptr<ByteStream> bytes) {
  const std::string_view start = bytes->Peek(2);
  if (!start.starts_with("\xFF\xFE") && !start.starts_with("\xFE\xFF")) return bytes;
  return std::make_unique<Utf16Stream>(std::move(bytes), start[0] == '\xFE');
}

TextSource::TextSource(std::unique_ptr<ByteStream> bytes, std::string path)
    : path_(std::move(path)) {
  text_ = std::make_unique<CheckedText>(FromUtf16(std::move(bytes)));
  while (Peek(kByteOrderMark.size()).starts_with(kByteOrderMark)) Skip(kByteOrderMark.size());
}

std::string_view TextSource::Head() {
  const std::string_view text = Peek(kHeadBytes + 1);
  if (text.size() <= kHeadBytes) return text;
  const size_t last_end = text.rfind('\n', kHeadBytes - 1);
  const std::string_view lines = text.substr(0, last_end + 1);
  return AllChars(lines, IsSpace) ? WholeChars(text.substr(0, kHeadBytes)) : lines;
}

std::optional<std::string_view> TextSource::NextLine() {
  std::string_view window = Peek(1);
  size_t end = window.find('\n');
  while (end == std::string_view::npos) {
    const size_t searched = window.size();
    if (!Extend(window)) {
      if (window.empty() || too_long_) return std::nullopt;
      text_->Skip(window.size());
      return WithoutMarks(window);
    }
    end = window.find('\n', searched);
  }
  text_->Skip(end + 1);
  ++line_;
  return WithoutMarks(window.substr(0, end));
}

bool TextSource::Extend(std::string_view& window) {
  const size_t size = window.size();
  if (size > kMaxRecordBytes) {
    too_long_ = true;
    return false;
  }
  window = Peek(std::min(size + size / 2, kMaxRecordBytes) + 1);
  return window.size() > size;
}

void TextSource::Skip(size_t size) {
  const std::string_view skipped = Peek(0).substr(0, size);
  for (size_t at = skipped.find('\n'); at < size; at = skipped.find('\n', at + 1)) ++line_;
  text_->Skip(size);
}

absl::Status TextSource::status() {
  if (too_long_) {
    return BadInput(path_, ", line ", line_, ": the line or record is over ", kMaxRecordBytes >> 20,
                    " MiB. Look for a quote or bracket that is never closed, or split it.");
  }
  if (!absl::IsDataLoss(text_->status())) return text_->status();
  const std::string_view unread = Peek(0);
  return BadInput(path_, ", line ", line_ + std::count(unread.begin(), unread.end(), '\n'), ": ",
                  text_->status().message());
}

}  // namespace peertrain::trainer
