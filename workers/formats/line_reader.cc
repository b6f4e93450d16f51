#include "formats/line_reader.h"

#include "base/status.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

constexpr size_t kMaxLineBytes = 64 << 20;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

}  // namespace

absl::StatusOr<LineReader> LineReader::Open(const std::string& path) {
  LineReader self;
  self.path_ = path;
  ASSIGN_OR_RETURN(self.file_, OpenToRead(path));
  return self;
}

absl::StatusOr<std::optional<std::string>> LineReader::Next() {
  std::FILE* file = file_.get();
  ++line_number_;
  std::string line;
  int c = getc_unlocked(file);
  if (after_cr_ && c == '\n') c = getc_unlocked(file);
  for (; c != EOF && c != '\n' && c != '\r'; c = getc_unlocked(file)) {
    if (line.size() == kMaxLineBytes) {
      return LineError(absl::StrCat("it is over ", kMaxLineBytes >> 20,
                                    " MiB. Put each document on a line of its own."));
    }
    line += static_cast<char>(c);
  }
  after_cr_ = c == '\r';
  if (std::ferror(file)) return ReadError(path_);
  // On any line, since files get joined with their marks.
  while (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
  if (c == EOF && line.empty()) return std::nullopt;
  RETURN_IF_ERROR(CheckEncoding(line));
  return line;
}

absl::Status LineReader::CheckEncoding(const std::string& line) const {
  if (line.starts_with("\xFF\xFE") || line.starts_with("\xFE\xFF")) {
    return LineError("the file is in UTF-16. Save it as UTF-8.");
  }
  if (line.starts_with("\x1F\x8B")) return LineError("the file is compressed. Unpack it first.");
  if (line.find('\0') != std::string::npos) {
    return LineError("it has a zero byte, as UTF-16 and binary files do. Save it as UTF-8 text.");
  }
  if (!IsValidUtf8(line)) return LineError("it is not valid UTF-8. Save the file as UTF-8.");
  return absl::OkStatus();
}

absl::Status LineReader::LineError(const std::string& problem) const {
  return BadInput(path_, ", line ", line_number_, ": ", problem);
}

}  // namespace peertrain::trainer
