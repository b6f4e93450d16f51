// Files that are read whole, and files and folders that are replaced whole.
#pragma once

#include <cstdio>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace peertrain {
class StagingFolder;
}

namespace peertrain::trainer {

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

// A file that cannot be opened or read is bad input.
absl::StatusOr<File> OpenToRead(const std::string& path);
absl::StatusOr<std::string> ReadFile(const std::string& path);

// The error for a failed read of `path`, from errno.
absl::Status ReadError(const std::string& path);

// `text` in quotes, shortened and with control characters escaped, for a message.
std::string Quoted(std::string_view text);

// ".jsonl" for "a.JSONL".
std::string LowerExtension(const std::string& path);

// A file that takes its path only on Commit, and otherwise leaves nothing behind. A link is
// followed, a replaced file keeps its mode, and a pipe or device is simply written to.
class AtomicFile {
 public:
  // A path that cannot be created is bad input; later failures, such as a full disk, are not.
  static absl::StatusOr<std::unique_ptr<AtomicFile>> Create(const std::string& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  absl::Status Append(std::string_view bytes);
  absl::Status Commit();

 private:
  AtomicFile() = default;

  std::string path_;
  // Empty for a pipe or device.
  std::string draft_path_;
  bool draft_has_name_ = false;
  File file_;
};

absl::Status WriteFileAtomically(const std::string& path, std::string_view bytes);

// A file's bytes in several places, one after another.
using FileParts = std::vector<std::string_view>;
size_t SizeOf(const FileParts& parts);

struct FolderFile {
  FileParts parts;
  // The folder that is replaced has the same file, which can move on to the new one.
  bool unchanged = false;
};

// Makes `dir` a folder of just these files, by relative path, in one step: they are written and
// flushed in `staging`, and the two folders are then exchanged. Fails once that is fenced off.
absl::Status ReplaceFolder(const std::string& dir, const std::map<std::string, FolderFile>& files,
                           const StagingFolder& staging);
// Where a file system cannot exchange folders, a kill can leave `dir` in its writer's staging.
void PutBackFolder(const std::string& dir, const std::string& earlier_staging);

// As ReplaceFolder, for a file. It stays open for AppendWhole.
absl::StatusOr<File> ReplaceFile(const std::string& path, std::string_view bytes,
                                 const StagingFolder& staging);
// Appends and syncs all of `bytes`, or none. `path` is for the message.
absl::Status AppendWhole(const File& file, const std::string& path, std::string_view bytes);

}  // namespace peertrain::trainer
