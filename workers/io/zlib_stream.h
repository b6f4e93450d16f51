#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace peertrain::trainer {

// Reads a file that is one zlib stream, a part at a time.
class ZlibReader {
 public:
  static absl::StatusOr<std::unique_ptr<ZlibReader>> Open(const std::string& path);
  ZlibReader(const ZlibReader&) = delete;
  ZlibReader& operator=(const ZlibReader&) = delete;
  ~ZlibReader();

  // Appends `size` bytes to `out`, or fewer at the end. DataLoss says how the file is damaged.
  absl::Status Read(size_t size, std::string& out);
  // Whether the whole stream has been read, and its checksum found right.
  bool done() const;

 private:
  struct State;
  ZlibReader();

  std::unique_ptr<State> state_;
};

std::string ZlibCompress(std::string_view bytes);

}  // namespace peertrain::trainer
