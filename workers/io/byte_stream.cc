#include "io/byte_stream.h"

#include <future>

#include "base/status.h"
#include "io/files.h"

namespace peertrain::trainer {
namespace {

class FileStream : public ByteStream {
 public:
  FileStream(std::string path, File file) : path_(std::move(path)), file_(std::move(file)) {}

 private:
  absl::StatusOr<bool> Produce(std::string& out) override {
    const size_t before = out.size();
    out.resize(before + kBlockBytes);
    out.resize(before + std::fread(&out[before], 1, kBlockBytes, file_.get()));
    if (std::ferror(file_.get())) return ReadError(path_);
    return out.size() == before + kBlockBytes;
  }

  const std::string path_;
  const File file_;
};

class AheadStream : public ByteStream {
 public:
  explicit AheadStream(std::unique_ptr<ByteStream> bytes) : bytes_(std::move(bytes)) {}

 private:
  static constexpr size_t kAheadBytes = 2 << 20;

  absl::StatusOr<bool> Produce(std::string& out) override {
    const std::string_view block = next_.valid() ? next_.get() : bytes_->Peek(kAheadBytes);
    out += block;
    bytes_->Skip(block.size());
    RETURN_IF_ERROR(bytes_->status());
    if (block.size() < kAheadBytes) return false;
    next_ = std::async(std::launch::async, [this] { return bytes_->Peek(kAheadBytes); });
    return true;
  }

  const std::unique_ptr<ByteStream> bytes_;
  // Last, so that its thread ends first.
  std::future<std::string_view> next_;
};

}  // namespace

std::unique_ptr<ByteStream> ReadAhead(std::unique_ptr<ByteStream> bytes) {
  return std::make_unique<AheadStream>(std::move(bytes));
}

absl::StatusOr<std::unique_ptr<ByteStream>> ByteStream::Open(const std::string& path) {
  ASSIGN_OR_RETURN(File file, OpenToRead(path));
  return std::make_unique<FileStream>(path, std::move(file));
}

void ByteStream::Fill(size_t size) {
  constexpr size_t kKeptBytes = 4 << 20;
  const bool was_long = begin_ > kKeptBytes;
  buffer_.erase(0, std::exchange(begin_, 0));
  if (was_long) buffer_.shrink_to_fit();
  while (buffer_.size() < size && !ended_) {
    const absl::StatusOr<bool> more = Produce(buffer_);
    status_ = more.status();
    ended_ = !more.value_or(false);
  }
  buffer_.reserve(buffer_.size() + kPadding);
}

}  // namespace peertrain::trainer
