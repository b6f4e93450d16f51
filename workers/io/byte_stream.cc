#include "io/byte_stream.h"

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

}  // namespace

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
