// The job's name picks two bytes of the lock file: one to ask for the folder, and one to say that
// it has it. All locks are shared ones, so a frozen worker keeps none of its own job waiting, and
// the kernel drops a killed one's.
#include <openssl/sha.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <system_error>
#include <thread>

#include "base/lock_file.h"
#include "base/status.h"
#include "checkpoint/checkpoint_folder.h"

namespace peertrain {
namespace {

// Two jobs that ask at once see each other, and a killed job takes a moment to go.
constexpr int kAttempts = 5;

class RangeLock final : public FolderLock {
 public:
  RangeLock(int descriptor, int64_t asking) : descriptor_(descriptor), asking_(asking) {}
  RangeLock(const RangeLock&) = delete;
  RangeLock& operator=(const RangeLock&) = delete;
  ~RangeLock() override { close(descriptor_); }

  // False when another job is in the way.
  absl::StatusOr<bool> Try() const {
    const int64_t having = asking_ + 1;
    RETURN_IF_ERROR(Set(F_RDLCK, asking_));
    const bool ours =
        LockedByOthers(descriptor_, having, 1) ||
        !(LockedByOthers(descriptor_, 0, asking_) || LockedByOthers(descriptor_, having + 1, 0));
    RETURN_IF_ERROR(ours ? Set(F_RDLCK, having) : Set(F_UNLCK, asking_));
    return ours;
  }

 private:
  absl::Status Set(short type, int64_t byte) const {
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    if (fcntl(descriptor_, F_OFD_SETLK, &range) == 0) return absl::OkStatus();
    return BadInput(std::generic_category().message(errno));
  }

  int descriptor_;
  int64_t asking_;
};

uint64_t Hash(const std::string& job) {
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256(reinterpret_cast<const unsigned char*>(job.data()), job.size(), digest);
  uint64_t hash = 0;
  std::memcpy(&hash, digest, sizeof hash);
  return hash;
}

}  // namespace

absl::StatusOr<std::unique_ptr<FolderLock>> FolderLock::Take(const std::string& folder,
                                                             const std::string& job) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  const int descriptor =
      error ? -1 : open(LockFileOf(folder).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) {
    const std::string cause = error ? error.message() : std::generic_category().message(errno);
    return BadInput("cannot keep checkpoints in ", folder, ": ", cause,
                    ". Choose a folder that you can write to.");
  }
  const uint64_t hash = Hash(job);
  auto lock = std::make_unique<RangeLock>(descriptor, 2 + 2 * static_cast<int64_t>(hash >> 4));
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (attempt > 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10 + (hash >> (8 * attempt)) % 64));
    }
    const absl::StatusOr<bool> taken = lock->Try();
    if (!taken.ok()) {
      return BadInput("cannot lock ", folder, ": ", taken.status().message(),
                      ". Choose a folder on a file system that has locks.");
    }
    if (*taken) return lock;
  }
  return BadInput("another job is running in ", folder,
                  ". Wait for it to end, or choose another folder.");
}

}  // namespace peertrain
