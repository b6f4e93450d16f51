#include "actor/scratch_blobs.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <new>
#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace peertrain {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);

// Keeps what is given back, since each snapshot asks for the sizes of the one before, and fresh
// pages take several times longer to fill.
class MemoryPool {
 public:
  explicit MemoryPool(int64_t bytes) : room_(bytes / kFloatBytes) {}

  // Null if there is no room.
  std::unique_ptr<float[]> Take(int64_t floats) {
    const std::lock_guard lock(mutex_);
    if (floats > room_) return nullptr;
    std::unique_ptr<float[]> memory;
    if (const auto found = spare_.find(floats); found != spare_.end()) {
      memory = std::move(spare_.extract(found).mapped());
    } else {
      spare_.clear();
      memory.reset(new (std::nothrow) float[floats]);
    }
    if (memory != nullptr) room_ -= floats;
    return memory;
  }

  void GiveBack(std::unique_ptr<float[]> memory, int64_t floats) {
    const std::lock_guard lock(mutex_);
    room_ += floats;
    spare_.emplace(floats, std::move(memory));
  }

 private:
  std::mutex mutex_;
  int64_t room_;
  // By size. It is emptied before anything is allocated, so it always fits into the room.
  std::multimap<int64_t, std::unique_ptr<float[]>> spare_;
};

class MemoryBlob final : public Blob {
 public:
  MemoryBlob(std::unique_ptr<float[]> floats, int64_t size, std::shared_ptr<MemoryPool> pool)
      : floats_(std::move(floats)), size_(size), pool_(std::move(pool)) {}
  ~MemoryBlob() override { pool_->GiveBack(std::move(floats_), size_); }

  int64_t size() const override { return size_; }
  absl::Status Read(int64_t offset, std::span<float> floats) const override {
    std::copy_n(floats_.get() + offset, floats.size(), floats.begin());
    return absl::OkStatus();
  }
  absl::Status Write(int64_t offset, std::span<const float> floats) override {
    std::ranges::copy(floats, floats_.get() + offset);
    return absl::OkStatus();
  }
  float* data() override { return floats_.get(); }

 private:
  std::unique_ptr<float[]> floats_;
  const int64_t size_;
  const std::shared_ptr<MemoryPool> pool_;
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
  return [pool = std::make_shared<MemoryPool>(memory_bytes)](
             int64_t floats) -> absl::StatusOr<std::shared_ptr<Blob>> {
    std::unique_ptr<float[]> memory = pool->Take(floats);
    if (memory == nullptr) return MakeFileBlob(floats);
    return std::make_shared<MemoryBlob>(std::move(memory), floats, pool);
  };
}

}  // namespace peertrain
