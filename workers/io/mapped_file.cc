#include "io/mapped_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <system_error>

#include "base/status.h"

namespace peertrain::trainer {

absl::StatusOr<std::unique_ptr<MappedFile>> MappedFile::Map(File file, const std::string& path) {
  struct stat info = {};
  if (fstat(fileno(file.get()), &info) != 0) return ReadError(path);
  if (!S_ISREG(info.st_mode)) return BadInput(path, " is no ordinary file. Name one that is.");
  std::unique_ptr<MappedFile> self(new MappedFile);
  if (info.st_size > 0) {
    const void* start = mmap(nullptr, info.st_size, PROT_READ, MAP_SHARED, fileno(file.get()), 0);
    if (start == MAP_FAILED) {
      const std::string cause = std::generic_category().message(errno);
      return absl::ResourceExhaustedError(absl::StrCat("cannot map ", path, ": ", cause));
    }
    self->bytes_ = {static_cast<const char*>(start), static_cast<size_t>(info.st_size)};
  }
  self->file_ = std::move(file);
  return self;
}

absl::StatusOr<std::unique_ptr<MappedFile>> MappedFile::Open(const std::string& path) {
  ASSIGN_OR_RETURN(File file, OpenToRead(path));
  return Map(std::move(file), path);
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

}  // namespace peertrain::trainer
