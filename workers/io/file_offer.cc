#include "io/file_offer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "io/spilling_bytes.h"
#include "io/user_cache.h"

namespace peertrain::trainer {
namespace {

constexpr std::chrono::milliseconds kOfferPollInterval(10);

std::string ProcPath(int descriptor) {
  return absl::StrCat("/proc/", getpid(), "/fd/", descriptor);
}

// Other users can write to the folder, so the notice must be this user's alone.
File OpenNotice(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
  File file(descriptor < 0 ? nullptr : fdopen(descriptor, "r+"));
  struct stat info = {};
  if (!file || fstat(descriptor, &info) != 0) return nullptr;
  const bool ours = S_ISREG(info.st_mode) && info.st_uid == geteuid() && info.st_nlink <= 1;
  return ours ? std::move(file) : nullptr;
}

// A notice has two lines for each file: its path and its stamp. A process that has ended leaves
// paths that lead nowhere, or to another's files.
std::vector<File> OpenOffered(const File& notice) {
  const std::string text = ReadFile(ProcPath(fileno(notice.get()))).value_or("");
  const std::vector<std::string> lines = absl::StrSplit(text, '\n');
  std::vector<File> files;
  for (size_t i = 0; i + 1 < lines.size(); i += 2) {
    if (FileStamp(lines[i]) != lines[i + 1]) return {};
    File file(std::fopen(lines[i].c_str(), "re"));
    if (!file || FileStamp(ProcPath(fileno(file.get()))) != lines[i + 1]) return {};
    files.push_back(std::move(file));
  }
  return files;
}

}  // namespace

std::unique_ptr<FileOffer> FileOffer::Open(const std::string& name,
                                           std::chrono::milliseconds patience) {
  char host[256] = {};
  gethostname(host, sizeof(host) - 1);
  const std::string path =
      absl::StrCat(ScratchFolder(), "/peertrain-", host, "-", geteuid(), "-", name);
  File notice = OpenNotice(path);
  if (!notice) return nullptr;
  std::chrono::milliseconds waited(0);
  for (; flock(fileno(notice.get()), LOCK_EX | LOCK_NB) != 0; waited += kOfferPollInterval) {
    if (errno != EWOULDBLOCK || waited >= patience) return nullptr;
    std::this_thread::sleep_for(kOfferPollInterval);
  }
  std::unique_ptr<FileOffer> offer(new FileOffer);
  offer->taken_ = OpenOffered(notice);
  if (!offer->taken_.empty()) return offer;
  // Where taking fails, as between containers, processes must not go on making the files in turn.
  if (waited.count() > 0) return nullptr;
  offer->path_ = path;
  offer->notice_ = std::move(notice);
  return offer;
}

FileOffer::~FileOffer() {
  if (notice_) unlink(path_.c_str());
}

// If this fails, the others make their own.
void FileOffer::Offer(std::span<const int> descriptors) {
  std::string text;
  for (const int descriptor : descriptors) {
    absl::StrAppend(&text, ProcPath(descriptor), "\n", FileStamp(ProcPath(descriptor)), "\n");
  }
  const int notice = fileno(notice_.get());
  if (ftruncate(notice, 0) != 0 ||
      pwrite(notice, text.data(), text.size(), 0) != std::ssize(text)) {
    unlink(path_.c_str());
  }
  flock(notice, LOCK_UN);
}

}  // namespace peertrain::trainer
