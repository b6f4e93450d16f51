#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "base/status.h"

namespace peertrain {

// Makes a folder's new names last. Not every file system can, so failure is no error.
inline void SyncFolder(const std::filesystem::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

// A hidden folder of one writer's own, within the folder that it writes. The writer changes that
// folder only by renames from and into this one, and never creates this one again. So when the next
// writer has taken it away, the file system refuses every change, wherever the writer was frozen.
class StagingFolder {
 public:
  // Is shown what was taken away, before it is deleted.
  using Salvage = std::function<void(const std::filesystem::path&)>;

  // Disturbs nobody yet. The error is the cause alone.
  static absl::StatusOr<std::unique_ptr<StagingFolder>> Create(
      const std::filesystem::path& folder) {
    std::random_device random;
    const std::filesystem::path path =
        folder / absl::StrCat(kPrefix, absl::Hex(random(), absl::kZeroPad8),
                              absl::Hex(random(), absl::kZeroPad8));
    if (mkdir(path.c_str(), 0777) != 0) return LastError();
    std::unique_ptr<StagingFolder> self(new StagingFolder(path));
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      const std::filesystem::path name = entry->path().filename();
      if (name.string().starts_with(kPrefix) && name != path.filename()) {
        self->earlier_.push_back(entry->path());
      }
    }
    if (error) return absl::UnavailableError(error.message());
    return self;
  }

  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;
  ~StagingFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  // Takes away those that were there at Create, with whatever a kill has left in them.
  absl::Status FenceOffEarlierWriters(const Salvage& salvage = nullptr) {
    for (const std::filesystem::path& other : std::exchange(earlier_, {})) {
      RETURN_IF_ERROR(Delete(other, salvage));
    }
    return absl::OkStatus();
  }

  // Deletes a file or folder, if it is there, in one step.
  absl::Status Delete(const std::filesystem::path& path, const Salvage& salvage = nullptr) {
    const std::filesystem::path trash = path_ / absl::StrCat("deleted-", ++deleted_);
    if (std::rename(path.c_str(), trash.c_str()) != 0) {
      if (errno != ENOENT) return LastError();
      if (fenced_off()) return absl::AbortedError("another worker writes the folder now");
    }
    if (salvage) salvage(trash);
    std::error_code ignored;
    std::filesystem::remove_all(trash, ignored);
    return absl::OkStatus();
  }

  const std::filesystem::path& path() const { return path_; }
  bool fenced_off() const { return access(path_.c_str(), F_OK) != 0 && errno == ENOENT; }

 private:
  static constexpr char kPrefix[] = ".peertrain-writer-";

  explicit StagingFolder(std::filesystem::path path) : path_(std::move(path)) {}

  static absl::Status LastError() {
    return absl::UnavailableError(std::generic_category().message(errno));
  }

  std::filesystem::path path_;
  std::vector<std::filesystem::path> earlier_;
  int64_t deleted_ = 0;
};

}  // namespace peertrain
