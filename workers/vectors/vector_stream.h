#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace peertrain::trainer {

// The bytes of a file of vectors: unpacked if it is gzip, without a byte order mark, and in UTF-8
// if that mark is UTF-16's.
class VectorStream {
 public:
  static absl::StatusOr<std::unique_ptr<VectorStream>> Open(const std::string& path);
  VectorStream(const VectorStream&) = delete;
  VectorStream& operator=(const VectorStream&) = delete;
  ~VectorStream();

  // At least the next `size` bytes, or all that are left. Valid until the next Peek.
  absl::StatusOr<std::string_view> Peek(size_t size);
  // `size` is at most what Peek gave.
  void Skip(size_t size) { start_ += size; }

 private:
  struct Source;
  VectorStream();

  std::unique_ptr<Source> source_;
  std::string buffer_;
  size_t start_ = 0;
};

}  // namespace peertrain::trainer
