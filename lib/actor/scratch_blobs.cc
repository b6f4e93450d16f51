#include "actor/scratch_blobs.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace peertrain {
namespace {

using Budget = std::atomic<int64_t>;
constexpr int64_t kFloatBytes = sizeof(float);

class MemoryBlob final : public Blob {
 public:
  MemoryBlob(std::unique_ptr<float[]> floats, int64_t size, std::shared_ptr<Budget> budget)
      : floats_(std::move(floats)), size_(size), budget_(std::move(budget)) {
    *budget_ -= size_ * kFloatBytes;
  }
  ~MemoryBlob() override { *budget_ += size_ * kFloatBytes; }

  int64_t size() const override { return size_; }
  absl::Status Read(int64_t offset, std::span<float> floats) const override {
    std::copy_n(floats_.get() + offset, floats.size(), floats.begin());
    return absl::OkStatus();
  }
  absl::Status Write(int64_t offset, std::span<const float> floats) override {
    std::ranges::copy(floats, floats_.get() + offset);
    return absl::OkStatus();
  }

 private:
  const std::unique_ptr<float[]> floats_;
  const int64_t size_;
  const std::shared_ptr<Budget> budget_;
};

absl::Status NoRoom(const std::string& folder) {
  return absl::ResourceExhaustedError(
      absl::StrCat("a snapshot cannot be kept in ", absl::Utf8SafeCEscape(folder), ": ",
                   std::strerror(errno), "; set TMPDIR to a folder with room"));
}

class FileBlob final : public Blob {
 public:
  FileBlob(int file, int64_t size, std::string folder)
      : file_(file), size_(size), folder_(std::move(folder)) {}
  ~FileBlob() override { close(file_); }

  int64_t size() const override { return size_; }
  absl::Status Read(int64_t offset, std::span<float> floats) const override {
    return Move(pread, offset, std::as_writable_bytes(floats));
  }
  absl::Status Write(int64_t offset, std::span<const float> floats) override {
    return Move(pwrite, offset, std::as_bytes(floats));
  }

 private:
  template <typename Call, typename Byte>
  absl::Status Move(Call call, int64_t offset, std::span<Byte> bytes) const {
    for (off_t at = offset * kFloatBytes; !bytes.empty();) {
      errno = EIO;
      const ssize_t moved = call(file_, bytes.data(), bytes.size(), at);
      if (moved < 0 && errno == EINTR) continue;
      if (moved <= 0) return NoRoom(folder_);
      bytes = bytes.subspan(moved);
      at += moved;
    }
    return absl::OkStatus();
  }

  const int file_;
  const int64_t size_;
  const std::string folder_;
};

absl::StatusOr<std::shared_ptr<Blob>> MakeFileBlob(int64_t floats) {
  // /tmp is often memory itself.
  const char* chosen = std::getenv("TMPDIR");
  const std::string folder = chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
  std::string path = folder + "/peertrain-snapshot-XXXXXX";
  const int file = mkostemp(path.data(), O_CLOEXEC);
  if (file < 0) return NoRoom(folder);
  unlink(path.c_str());
  return std::make_shared<FileBlob>(file, floats, folder);
}

}  // namespace

Vault::MakeBlob ScratchBlobs(int64_t memory_bytes) {
  return [budget = std::make_shared<Budget>(memory_bytes)](
             int64_t floats) -> absl::StatusOr<std::shared_ptr<Blob>> {
    if (floats * kFloatBytes > *budget) return MakeFileBlob(floats);
    std::unique_ptr<float[]> memory(new (std::nothrow) float[floats]);
    if (memory == nullptr) return MakeFileBlob(floats);
    return std::make_shared<MemoryBlob>(std::move(memory), floats, budget);
  };
}

}  // namespace peertrain
