#include "io/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <random>
#include <set>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "base/staging_folder.h"
#include "base/status.h"

namespace peertrain::trainer {
namespace {

namespace fs = std::filesystem;

std::string ErrnoText() { return std::generic_category().message(errno); }

absl::Status WriteError(const std::string& path) {
  const std::string cause = ErrnoText();
  return absl::UnavailableError(absl::StrCat("cannot write ", path, ": ", cause));
}

fs::path FolderOf(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

// A hidden name in the same folder, and so on the same file system.
fs::path Beside(const fs::path& path, const std::string& suffix) {
  return FolderOf(path) / absl::StrCat(".", path.filename().string(), suffix);
}

bool Write(std::FILE* file, std::string_view bytes) {
  return bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
}

bool Flush(std::FILE* file) { return std::fflush(file) == 0 && fsync(fileno(file)) == 0; }

// The name through which a file that has none can be given one.
std::string DescriptorPath(int fd) { return absl::StrCat("/proc/self/fd/", fd); }

absl::Status WriteDraft(const fs::path& draft, const fs::path& dir,
                        const std::map<std::string, FolderFile>& files) {
  if (mkdir(draft.c_str(), 0777) != 0) return WriteError(dir);
  std::set<fs::path> folders = {draft};
  for (const auto& [name, content] : files) {
    // Not create_directories, which would bring back a staging folder that was taken away.
    fs::path path = draft;
    for (const fs::path& part : fs::path(name)) {
      if (folders.insert(path).second && mkdir(path.c_str(), 0777) != 0) {
        return WriteError(dir / name);
      }
      path /= part;
    }
    std::error_code absent;
    if (content.unchanged && fs::file_size(dir / name, absent) == SizeOf(content.parts) &&
        link((dir / name).c_str(), path.c_str()) == 0) {
      continue;
    }
    const File file(std::fopen(path.c_str(), "wbe"));
    const auto write = [&](std::string_view part) { return Write(file.get(), part); };
    if (!file || !std::ranges::all_of(content.parts, write) || !Flush(file.get())) {
      return WriteError(dir / name);
    }
  }
  for (const fs::path& folder : folders) SyncFolder(folder);
  return absl::OkStatus();
}

fs::path Aside(const fs::path& dir, const fs::path& staging) {
  return staging / (dir.filename().string() + ".old");
}

absl::Status Publish(const fs::path& draft, const fs::path& dir) {
  const fs::path aside = Aside(dir, draft.parent_path());
  std::error_code ignored;
  if (renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, dir.c_str(), RENAME_EXCHANGE) != 0) {
    // There is no old folder, or the file system cannot exchange (NFS). A kill between the two
    // renames leaves the old folder aside, but whole.
    const bool has_old = fs::exists(fs::symlink_status(dir, ignored));
    if (has_old && std::rename(dir.c_str(), aside.c_str()) != 0) return WriteError(dir);
    if (std::rename(draft.c_str(), dir.c_str()) != 0) {
      absl::Status failure = WriteError(dir);
      if (has_old) std::rename(aside.c_str(), dir.c_str());
      return failure;
    }
  }
  SyncFolder(FolderOf(dir));
  fs::remove_all(aside, ignored);
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadError(const std::string& path) {
  const std::string cause = ErrnoText();
  return BadInput("cannot read ", path, ": ", cause, ". Check the path.");
}

absl::StatusOr<File> OpenToRead(const std::string& path) {
  File file(std::fopen(path.c_str(), "rbe"));
  if (!file) return ReadError(path);
  return file;
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  ASSIGN_OR_RETURN(const File file, OpenToRead(path));
  std::string bytes;
  char block[1 << 16];
  while (const size_t size = std::fread(block, 1, sizeof(block), file.get())) {
    bytes.append(block, size);
  }
  if (std::ferror(file.get())) return ReadError(path);
  return bytes;
}

std::string Quoted(std::string_view text) {
  size_t size = std::min<size_t>(text.size(), 60);
  while (size < text.size() && (text[size] & 0xC0) == 0x80) ++size;  // Ends a character.
  return absl::StrCat("\"", absl::Utf8SafeCHexEscape(std::string(text.substr(0, size))),
                      size < text.size() ? "...\"" : "\"");
}

std::string LowerExtension(const std::string& path) {
  return absl::AsciiStrToLower(fs::path(path).extension().string());
}

absl::StatusOr<std::unique_ptr<AtomicFile>> AtomicFile::Create(const std::string& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    return BadInput("cannot write ", path, ": it is a folder. Name a file.");
  }
  std::unique_ptr<AtomicFile> self(new AtomicFile);
  const fs::file_status existing = fs::status(path, ignored);
  if (fs::exists(existing) && !fs::is_regular_file(existing)) {
    self->path_ = path;
    self->file_.reset(std::fopen(path.c_str(), "wbe"));
    if (!self->file_) return BadInput("cannot write ", path, ": ", ErrnoText(), ". Name a file.");
    return self;
  }
  const fs::path linked = fs::is_symlink(path, ignored) ? fs::canonical(path, ignored) : fs::path();
  self->path_ = linked.empty() ? path : linked.string();
  self->draft_path_ = Beside(self->path_, absl::StrCat(".", absl::Hex(std::random_device()())));
  // A draft without a name vanishes even if we are killed.
  int fd = open(FolderOf(self->path_).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (fd >= 0 && access(DescriptorPath(fd).c_str(), F_OK) != 0) close(std::exchange(fd, -1));
  if (fd < 0) {
    fd = open(self->draft_path_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    self->draft_has_name_ = fd >= 0;
  }
  if (fd >= 0) self->file_.reset(fdopen(fd, "wb"));
  if (!self->file_) {
    const std::string cause = ErrnoText();
    if (fd >= 0) close(fd);
    return BadInput("cannot write ", path, ": ", cause,
                    ". Choose a folder that exists and that you can write to.");
  }
  if (fs::exists(existing)) fchmod(fd, static_cast<mode_t>(existing.permissions()));
  return self;
}

AtomicFile::~AtomicFile() {
  if (draft_has_name_) unlink(draft_path_.c_str());
}

absl::Status AtomicFile::Append(std::string_view bytes) {
  return Write(file_.get(), bytes) ? absl::OkStatus() : WriteError(path_);
}

absl::Status AtomicFile::Commit() {
  if (draft_path_.empty())
    return std::fflush(file_.get()) == 0 ? absl::OkStatus() : WriteError(path_);
  if (!Flush(file_.get())) return WriteError(path_);
  if (!draft_has_name_) {
    const std::string draft = DescriptorPath(fileno(file_.get()));
    if (linkat(AT_FDCWD, draft.c_str(), AT_FDCWD, draft_path_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      return WriteError(path_);
    }
    draft_has_name_ = true;
  }
  if (std::rename(draft_path_.c_str(), path_.c_str()) != 0) return WriteError(path_);
  draft_has_name_ = false;
  SyncFolder(FolderOf(path_));
  return absl::OkStatus();
}

absl::Status WriteFileAtomically(const std::string& path, std::string_view bytes) {
  ASSIGN_OR_RETURN(const std::unique_ptr<AtomicFile> file, AtomicFile::Create(path));
  RETURN_IF_ERROR(file->Append(bytes));
  return file->Commit();
}

size_t SizeOf(const FileParts& parts) {
  size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  return size;
}

absl::Status ReplaceFolder(const std::string& dir, const std::map<std::string, FolderFile>& files,
                           const StagingFolder& staging) {
  fs::path target = dir;
  if (!target.has_filename()) target = target.parent_path();
  const fs::path draft = staging.path() / target.filename();
  absl::Status status = WriteDraft(draft, target, files);
  if (status.ok()) status = Publish(draft, target);
  std::error_code ignored;
  fs::remove_all(draft, ignored);  // The old folder by now, or a failed draft.
  return status;
}

void PutBackFolder(const std::string& dir, const std::string& earlier_staging) {
  // This fails, as it should, when `dir` is there and has files.
  std::rename(Aside(dir, earlier_staging).c_str(), dir.c_str());
}

absl::StatusOr<File> ReplaceFile(const std::string& path, std::string_view bytes,
                                 const StagingFolder& staging) {
  // Under its own name, TensorBoard would take an event file's draft for another run.
  const fs::path draft = staging.path() / "file";
  File file(std::fopen(draft.c_str(), "abxe"));
  if (!file) return WriteError(path);
  // A buffer would write the rest of a failed append later.
  std::setvbuf(file.get(), nullptr, _IONBF, 0);
  if (!Write(file.get(), bytes) || !Flush(file.get()) ||
      std::rename(draft.c_str(), path.c_str()) != 0) {
    absl::Status failure = WriteError(path);
    unlink(draft.c_str());
    return failure;
  }
  SyncFolder(FolderOf(path));
  return file;
}

absl::Status AppendWhole(const File& file, const std::string& path, std::string_view bytes) {
  const off_t size = lseek(fileno(file.get()), 0, SEEK_END);
  if (Write(file.get(), bytes) && Flush(file.get())) return absl::OkStatus();
  absl::Status failure = WriteError(path);
  if (ftruncate(fileno(file.get()), size) != 0) failure.Update(WriteError(path));
  return failure;
}

}  // namespace peertrain::trainer
