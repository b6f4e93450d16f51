#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace peertrain::trainer {

// Bytes that are read once, from first to last, so that pipes serve too. A failure looks like the
// end, and status() tells the two apart.
class ByteStream {
 public:
  // This many bytes past a view may be read, as vectorized parsers do.
  static constexpr size_t kPadding = 64;

  static absl::StatusOr<std::unique_ptr<ByteStream>> Open(const std::string& path);
  virtual ~ByteStream() = default;

  // At least `size` of the unread bytes, unless fewer are left. Valid until the next Peek.
  std::string_view Peek(size_t size) {
    if (buffer_.size() - begin_ < size && !ended_) Fill(size);
    return std::string_view(buffer_).substr(begin_);
  }
  // Requires that Peek has shown these bytes.
  void Skip(size_t size) { begin_ += size; }

  const absl::Status& status() const { return status_; }

 protected:
  static constexpr size_t kBlockBytes = 64 << 10;

  // Appends about a block. False at the end.
  virtual absl::StatusOr<bool> Produce(std::string& out) = 0;

 private:
  void Fill(size_t size);

  std::string buffer_;
  size_t begin_ = 0;
  bool ended_ = false;
  absl::Status status_;
};

// The same bytes. Once they prove to be many, another thread produces them.
std::unique_ptr<ByteStream> ReadAhead(std::unique_ptr<ByteStream> bytes);

}  // namespace peertrain::trainer
