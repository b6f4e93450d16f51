#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace peertrain::trainer {

// A section header or a key, in the dialect of Python's configparser that spaCy uses.
struct IniEntry {
  // "training.batcher" for a header, and "training.batcher.size" for a key under it.
  std::string path;
  bool is_section = false;
  // As written, with its continuation lines.
  std::string value;
  int line = 0;
};

// The entries of `text` in order. `file` is named in errors.
absl::StatusOr<std::vector<IniEntry>> ParseIni(const std::string& file, const std::string& text);

}  // namespace peertrain::trainer
