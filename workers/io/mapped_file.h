#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "io/files.h"

namespace peertrain::trainer {

// A whole file, read-only, in pages that all processes which map it share.
class MappedFile {
 public:
  // Keeps `file` open, and with it any lock on it. `path` is for the message.
  static absl::StatusOr<std::unique_ptr<MappedFile>> Map(File file, const std::string& path);
  static absl::StatusOr<std::unique_ptr<MappedFile>> Open(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

 private:
  MappedFile() = default;

  File file_;
  std::string_view bytes_;
};

}  // namespace peertrain::trainer
