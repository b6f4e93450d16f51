#include "io/spilling_bytes.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/check.h"
#include "base/status.h"

namespace peertrain::trainer {

bool IsInMemory(const std::string& folder) {
  struct statfs system = {};
  return statfs(folder.c_str(), &system) == 0 &&
         (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

std::string ScratchFolder() {
  constexpr char kUsual[] = "/var/tmp";
  const char* chosen = std::getenv("TMPDIR");
  if (chosen == nullptr || *chosen == '\0') return kUsual;
  const bool usual_is_better =
      IsInMemory(chosen) && !IsInMemory(kUsual) && access(kUsual, W_OK) == 0;
  return usual_is_better ? kUsual : chosen;
}

SpillingBytes::SpillingBytes(File file)
    : size_(lseek(fileno(file.get()), 0, SEEK_END)),
      file_(std::move(file)),
      folder_(ScratchFolder()),
      file_size_(size_) {}

absl::StatusOr<int> SpillingBytes::Finish() {
  RETURN_IF_ERROR(Spill());
  return fileno(file_.get());
}

absl::Status SpillingBytes::Failure(const char* verb) const {
  return absl::ResourceExhaustedError(
      absl::StrCat("cannot ", verb, " a scratch file in ", folder_, ": ", std::strerror(errno),
                   ". Set TMPDIR to a folder on a disk with room."));
}

absl::Status SpillingBytes::Append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    if (blocks_.empty() || blocks_.back().size() == kBlockBytes) {
      if (size_ > memory_bytes_) RETURN_IF_ERROR(Spill());
      blocks_.emplace_back().reserve(kBlockBytes);
    }
    std::vector<std::byte>& block = blocks_.back();
    const size_t taken = std::min(bytes.size(), kBlockBytes - block.size());
    block.insert(block.end(), bytes.begin(), bytes.begin() + taken);
    bytes = bytes.subspan(taken);
    size_ += taken;
  }
  return absl::OkStatus();
}

absl::Status SpillingBytes::Spill() {
  if (!file_) {
    folder_ = ScratchFolder();
    std::string path = folder_ + "/peertrain-corpus-XXXXXX";
    const int descriptor = mkostemp(path.data(), O_CLOEXEC);
    if (descriptor < 0) return Failure("create");
    unlink(path.c_str());
    file_.reset(fdopen(descriptor, "w+"));
    if (!file_) return Failure("create");
  }
  for (const std::vector<std::byte>& block : blocks_) {
    if (std::fwrite(block.data(), block.size(), 1, file_.get()) != 1) return Failure("write");
  }
  if (std::fflush(file_.get()) != 0) return Failure("write");
  file_size_ = size_;
  blocks_.clear();
  return absl::OkStatus();
}

absl::Status SpillingBytes::Read(int64_t offset, std::span<std::byte> bytes) const {
  PEERTRAIN_CHECK(offset >= 0 && offset + std::ssize(bytes) <= size_);
  while (!bytes.empty()) {
    int64_t got = 0;
    if (offset < file_size_) {
      errno = EIO;
      got = pread(fileno(file_.get()), bytes.data(), bytes.size(), offset);
      if (got < 0 && errno == EINTR) continue;
      if (got <= 0) return Failure("read");
    } else {
      const std::vector<std::byte>& block = blocks_[(offset - file_size_) / kBlockBytes];
      const int64_t within = (offset - file_size_) % kBlockBytes;
      got = std::min(std::ssize(bytes), std::ssize(block) - within);
      std::memcpy(bytes.data(), &block[within], got);
    }
    offset += got;
    bytes = bytes.subspan(got);
  }
  return absl::OkStatus();
}

}  // namespace peertrain::trainer
