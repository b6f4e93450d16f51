#include "vectors/vector_cache.h"

#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/status.h"
#include "io/user_cache.h"
#include "text/string_id.h"

// An entry is a folder named after its source's path and state, with an `index` and perhaps
// `vectors`. The index comes last and has a checksum, so a killed conversion is one more kind of
// damage. Whoever has an entry mapped holds a shared lock on its index, and whoever converts or
// removes one holds the cache's `lock`.
namespace peertrain::trainer {
namespace {

namespace fs = std::filesystem;

// Count up when the files change, or what a source is read as.
constexpr char kCacheVersion[] = "vectors-1";

std::string EntryName(const std::string& source) {
  std::string state = source;
  std::error_code ignored;
  std::vector<std::string> files = {source};
  if (fs::is_directory(source, ignored)) {
    files = {source + "/vectors", source + "/key2row", source + "/vectors.cfg",
             source + "/strings.json"};
  }
  for (const std::string& file : files) {
    // The time of the last change tells of one that `cp -p` has hidden.
    struct stat info = {};
    stat(file.c_str(), &info);
    absl::StrAppend(&state, FileStamp(file), info.st_ctim.tv_sec, " ", info.st_ctim.tv_nsec);
  }
  return absl::StrCat(absl::Hex(Hash64(state, 0), absl::kZeroPad16));
}

File OpenShared(const fs::path& path, const char* mode) {
  File file(std::fopen(path.c_str(), mode));
  if (file) flock(fileno(file.get()), LOCK_SH | LOCK_NB);
  return file;
}

absl::StatusOr<MappedVectors> OpenEntry(const fs::path& entry) {
  File index = OpenShared(entry / "index", "rbe");
  if (!index) return absl::NotFoundError("not converted yet");
  return MapVectors(std::move(index), [&](const IndexOrigin& origin) {
    if (origin.table_stamp.empty()) return MappedFile::Open(origin.source + "/vectors");
    const bool intact = origin.table_stamp == FileStamp(entry / "vectors");
    return intact ? MappedFile::Open(entry / "vectors") : absl::UnavailableError("it has changed");
  });
}

// Removes the entries that nobody has mapped and nobody can find again.
void RemoveStaleEntries(const fs::path& cache) {
  std::error_code error, ignored;
  for (fs::directory_iterator it(cache, error), end; !error && it != end; it.increment(error)) {
    if (!it->is_directory(ignored)) continue;
    if (const absl::StatusOr<MappedVectors> mapped = OpenEntry(it->path());
        mapped.ok() && EntryName(mapped->index.origin.source) == it->path().filename()) {
      continue;
    }
    const File index(std::fopen((it->path() / "index").c_str(), "r+be"));
    if (!index || flock(fileno(index.get()), LOCK_EX | LOCK_NB) == 0) {
      fs::remove_all(it->path(), ignored);
    }
  }
}

absl::StatusOr<MappedVectors> MakeEntry(const fs::path& entry, const std::string& source) {
  const File lock = LockExclusively(entry.parent_path() / "lock");
  if (!lock) return absl::UnavailableError(std::generic_category().message(errno));
  if (absl::StatusOr<MappedVectors> made = OpenEntry(entry); made.ok()) return made;
  RemoveStaleEntries(entry.parent_path());
  std::error_code ignored;
  // Not written over, since another process may have the damaged files mapped.
  fs::remove_all(entry, ignored);
  fs::create_directory(entry, ignored);
  absl::StatusOr<MappedVectors> made = ConvertVectors(
      source, {.create = [&](const char* name) { return OpenShared(entry / name, "w+bxe"); },
               .stamp_table = [&] { return FileStamp(entry / "vectors"); }});
  if (made.ok() && EntryName(source) != entry.filename()) {
    made = BadInput(source, " changed while it was read. Start again when it is complete.");
  }
  if (!made.ok()) fs::remove_all(entry, ignored);
  return made;
}

absl::StatusOr<MappedVectors> MapThrough(const fs::path& folder, const std::string& source) {
  if (folder.empty()) return absl::UnavailableError("its folder cannot be made");
  const fs::path entry = folder / kCacheVersion / EntryName(source);
  absl::StatusOr<MappedVectors> mapped = OpenEntry(entry);
  if (!mapped.ok()) {
    std::error_code ignored;
    fs::create_directory(entry.parent_path(), ignored);
    mapped = MakeEntry(entry, source);
  }
  return mapped;
}

// Empty unless it is this user's alone.
std::string PrivateTempFolder() {
  std::error_code error;
  const fs::path folder =
      fs::temp_directory_path(error) / absl::StrCat("peertrain-cache-", geteuid());
  if (error) return "";
  mkdir(folder.c_str(), 0700);
  struct stat info = {};
  const bool is_ours = lstat(folder.c_str(), &info) == 0 && S_ISDIR(info.st_mode) &&
                       info.st_uid == geteuid() && (info.st_mode & 077) == 0;
  return is_ours ? folder.string() : "";
}

File CreateInMemory(const char* name) {
  return File(fdopen(memfd_create(name, MFD_CLOEXEC), "w+b"));
}

}  // namespace

absl::StatusOr<MappedVectors> MapCachedVectors(const std::string& source) {
  absl::StatusOr<MappedVectors> mapped = MapThrough(UserCacheFolder(), source);
  if (!absl::IsUnavailable(mapped.status())) return mapped;
  const std::string cause(mapped.status().message());
  std::string place = PrivateTempFolder();
  mapped = MapThrough(place, source);
  if (absl::IsUnavailable(mapped.status())) {
    place = "each worker's memory";
    mapped = ConvertVectors(source, {.create = CreateInMemory, .stamp_table = [] { return ""; }});
  }
  if (absl::IsUnavailable(mapped.status())) {
    return absl::ResourceExhaustedError(
        absl::StrCat("there is no room to convert ", source, ": ", mapped.status().message(),
                     ". Set XDG_CACHE_HOME to a folder that has some."));
  }
  if (mapped.ok()) {
    mapped->index.warnings.push_back(
        absl::StrCat("the cache cannot be written (", cause, "), so the conversion is kept in ",
                     place, ". Set XDG_CACHE_HOME to a writable folder with room"));
  }
  return mapped;
}

}  // namespace peertrain::trainer
