#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "io/files.h"

namespace peertrain::trainer {

// Reads UTF-8 lines that end in LF, CRLF, CR or the end of the file.
class LineReader {
 public:
  static absl::StatusOr<LineReader> Open(const std::string& path);

  // Without its ending or a byte order mark. Nothing after the last line.
  absl::StatusOr<std::optional<std::string>> Next();

  // Bad input that names the file and the line last read.
  absl::Status LineError(const std::string& problem) const;

 private:
  absl::Status CheckEncoding(const std::string& line) const;

  std::string path_;
  File file_;
  int64_t line_number_ = 0;
  bool after_cr_ = false;
};

}  // namespace peertrain::trainer
